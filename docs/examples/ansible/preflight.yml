# Installs rdma-preflight on the group "rdma", checks each host, fixes it if asked, and ends in
# one page about the whole fleet. The control node needs rdma-preflight too.
#
#   ansible-playbook -i INVENTORY preflight.yml -e packages=dist
#
#   packages      folder with the output of "make dist"; without it, nothing is installed
#   reports       folder for the reports and fleet.html (reports)
#   options       flags for checking and fixing, such as --profile health
#   fix           true: also run --fix; with --check, only plan it
#   fix_options   flags for fixing alone, such as --allow network
#   fix_batch     how many hosts are fixed at a time (1)
#
# Errors are carried to the last task, so that a host that is down, or not ready, is on the page
# instead of dropping out of the run.

- name: Install and check
  hosts: rdma
  become: true
  gather_facts: false
  ignore_unreachable: true
  ignore_errors: true
  tasks:
    - name: Reach the host
      ansible.builtin.setup:
        gather_subset: ["!all", "!min", platform, pkg_mgr]
      register: reached

    - name: Install
      when: packages is defined and reached is reachable and reached is succeeded
      vars:
        deb: "{{ ansible_facts.pkg_mgr == 'apt' }}"
        machine: "{{ ansible_facts.architecture }}"
        pattern: "{{ ('_*_' ~ machine | replace('x86_64', 'amd64') | replace('aarch64', 'arm64') ~ '.deb') if deb else '-*.' ~ machine ~ '.rpm' }}"
        package: "{{ query('fileglob', (packages | realpath) ~ '/rdma-preflight' ~ pattern) | sort | last }}"
        copied: /var/cache/{{ package | basename }}
      block:
        - name: Copy the package
          ansible.builtin.copy:
            src: "{{ package }}"
            dest: "{{ copied }}"
            mode: "0644"
          register: copy

        # It depends on nothing but libc, so no repository has to be reachable.
        - name: Install the package
          ansible.builtin.command:
            cmd: "{{ 'dpkg --skip-same-version -i' if deb else 'rpm -U --oldpackage' }} {{ copied | quote }}"
          environment:
            LC_ALL: C
          when: copy is reachable and copy is succeeded
          register: install
          changed_when: install.rc == 0 and 'already installed' not in install.stderr
          failed_when: install.rc != 0 and 'already installed' not in install.stderr

    - name: Check
      ansible.builtin.command:
        cmd: timeout -s KILL 120 rdma-preflight {{ options | default('') }} --format json
      when: reached is reachable and reached is succeeded
      register: check
      check_mode: false
      changed_when: false
      failed_when: check.rc not in [0, 1]

- name: Fix
  hosts: "{{ 'rdma' if fix | default(false) | bool else '!all' }}"
  become: true
  gather_facts: false
  ignore_unreachable: true
  ignore_errors: true
  serial: "{{ fix_batch | default(1) }}"
  tasks:
    - name: Fix a host that could be checked
      ansible.builtin.command:
        cmd: >-
          rdma-preflight {{ options | default('') }} --fix {{ fix_options | default('') }}
          {{ '--dry-run' if ansible_check_mode else '' }} --format json
      when: check.rc | default(3) in [0, 1]
      register: fixed
      check_mode: false
      changed_when: fixed.stdout is search('"result":\s*"applied"')
      failed_when: fixed.rc not in range(check.rc + 1)

    # A fix that failed, cut its host off or made a ready host not ready goes no further.
    - name: Stop fixing
      ansible.builtin.meta: end_play
      when: outcomes | select('failed') | list or outcomes | select('unreachable') | list
      vars:
        outcomes: "{{ ansible_play_batch | map('extract', hostvars, 'fixed') | list }}"

- name: Compare
  hosts: rdma
  gather_facts: false
  become: false
  check_mode: false
  vars:
    folder: "{{ reports | default('reports') | realpath }}"
    last: "{{ fixed if fixed is defined and fixed is not skipped else check if check is not skipped else reached }}"
  tasks:
    - name: Make the folder
      ansible.builtin.file:
        path: "{{ folder }}"
        state: directory
      delegate_to: localhost
      run_once: true

    # A host without a report gets an empty file, which replaces an old one and is named on the page.
    - name: Save the report
      ansible.builtin.copy:
        content: "{{ last.stdout | default('') | string }}"
        dest: "{{ folder }}/{{ inventory_hostname }}.json"
        mode: "0644"
      delegate_to: localhost
      changed_when: false

    - name: Write fleet.html
      ansible.builtin.command:
        argv: "{{ ['rdma-preflight', 'fleet', '--format', 'html', '-o', 'fleet.html', '--'] + files }}"
        chdir: "{{ folder }}"
      vars:
        files: "{{ ansible_play_hosts_all | map('regex_replace', '$', '.json') | list }}"
      delegate_to: localhost
      run_once: true
      register: fleet
      changed_when: false
      failed_when: fleet.rc not in [0, 1, 3]

    - name: Fail the hosts that are not ready
      ansible.builtin.assert:
        that:
          - last.rc | default(3) == 0
          - copy is not failed and install is not failed
        fail_msg: Not ready, not reached or not installed. See above, and {{ folder }}/fleet.html
        quiet: true
