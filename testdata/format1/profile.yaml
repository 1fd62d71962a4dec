# A site's profile with every key of format 1.
format: 1
name: storage
extends: health
devices: [mlx5_0]
only: [rdma, port, pcie, firmware, driver, probe]
also: [roce.mtu, numa]
skip: [pcie.aspm]
expect:
  ports: 1
  rate: 100 Gb/s
  bandwidth: 90
  firmware: {MT_0000000010: 16.32.1010, ConnectX-7: 28.39}
  driver: 5.4
  ofed: 5.4-3
  kernel: 5.10
  governor: performance
  huge_pages: 2 GiB
  buffers: {net.core.rmem_max: 256 MiB}
  pfc: [3]
  dscp: 24
  tcp_ports: [445]
  ets_share: 30
severity:
  roce.mtu: fail
waivers:
  - check: pcie.link
    subject: mlx5_0
    reason: riser on order
    until: 2099-03-31
checks:
  - id: site.thp
    file: /sys/kernel/mm/transparent_hugepage/enabled
    equals: never
    fix: yes
    why: Compaction stalls the storage daemon.
  - id: site.files
    sysctl: fs.file-max
    at_least: 1000000
    severity: fail
