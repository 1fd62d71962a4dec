package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"strings"
	"time"
)

// Options says what to read.
type Options struct {
	// Root is a folder that holds sys/. If it is empty, the running machine is read.
	Root string
	// Files and Sysctls are read into the facts besides those that are anyway.
	Files, Sysctls []string
}

// Read gathers a host's facts. What cannot be read becomes an unreadable
// [Fact]; the errors are a Root that holds no sys/, and the end of ctx, which
// names what was being read.
func Read(ctx context.Context, o Options) (*Facts, error) {
	t := newTree("")
	if o.Root != "" {
		root, err := filepath.Abs(o.Root)
		if err != nil {
			return nil, err
		}
		t = newTree(root)
	}
	type outcome struct {
		facts *Facts
		err   error
	}
	// A read that hangs in the kernel cannot be cancelled, only left behind.
	done := make(chan outcome, 1)
	t.nowReading("/sys")
	go func() {
		if !t.live() && t.realFolder("/sys") == "" {
			done <- outcome{err: fmt.Errorf("%s is not a copy of a host: it holds no sys/ folder", o.Root)}
			return
		}
		done <- outcome{facts: t.facts(o)}
	}()
	select {
	case result := <-done:
		return result.facts, result.err
	case <-ctx.Done():
		return nil, stopped{t.root + *t.busy.Load(), ctx.Err()}
	}
}

type stopped struct {
	reading string
	cause   error
}

func (s stopped) Unwrap() error { return s.cause }

func (s stopped) Error() string {
	if errors.Is(s.cause, context.DeadlineExceeded) {
		return "time ran out while reading " + s.reading
	}
	return "stopped while reading " + s.reading
}

func (t *tree) facts(o Options) *Facts {
	f := &Facts{
		Source: Tree, Time: time.Now().UTC().Truncate(time.Second),
		Hostname: t.hostname(), OS: t.operatingSystem(),
		Kernel: t.kernel(), Cmdline: t.text("/proc/cmdline"),
	}
	if t.live() {
		f.Source = Live
	}
	f.CPU = t.processors()
	f.Memory = t.memory()
	f.Process = t.process("self")
	f.Slurmd, f.IRQBalance = t.daemons()
	f.Env = t.environment()

	functions := t.scanPCI()
	f.Devices = t.devices(functions, gidIndexes(f.Env))
	f.Interfaces = t.interfaces(f.Devices, functions)
	adoptInterfaces(f.Devices, f.Interfaces)
	f.PCI = functions.describe(f)
	f.Software = t.software(f.Devices)
	f.Software.VFIO = functions.boundToVFIO()
	t.inventory(f)

	f.Sysctls = t.sysctls(o.Sysctls, f.Interfaces)
	f.Files = t.files(o.Files)
	return f
}

func (t *tree) hostname() string {
	for _, name := range []string{"/proc/sys/kernel/hostname", "/etc/hostname", "/hostname"} {
		if hostname, ok := t.text(name).Get(); ok {
			return hostname
		}
	}
	return cmp.Or(clean(filepath.Base(t.root)), "unknown")
}

func (t *tree) operatingSystem() string {
	release, _ := t.read("/etc/os-release")
	name, _ := field(release, "PRETTY_NAME", "=")
	return clean(strings.Trim(name, `"'`))
}

func (t *tree) kernel() Fact[string] {
	release := t.text("/proc/sys/kernel/osrelease")
	if !release.IsKnown() {
		if words := strings.Fields(t.text("/proc/version").Or("")); len(words) > 2 {
			return Known(words[2])
		}
	}
	return release
}

func (t *tree) sysctls(extra []string, interfaces map[string]Interface) map[string]Fact[string] {
	names := append([]string{
		"kernel.numa_balancing", "net.core.rmem_max", "net.core.wmem_max", "net.ipv4.tcp_rmem", "net.ipv4.tcp_wmem",
	}, extra...)
	for _, setting := range []string{"arp_ignore", "arp_announce", "arp_filter"} {
		names = append(names, InterfaceSysctl("all", setting))
		for _, iface := range interfaces {
			if len(iface.Subnets) > 0 {
				names = append(names, InterfaceSysctl(iface.Name, setting))
			}
		}
	}
	values := map[string]Fact[string]{}
	for _, name := range names {
		if _, done := values[name]; !done {
			values[name] = t.setting(SysctlPath(name))
		}
	}
	return values
}

func (t *tree) files(names []string) map[string]Fact[string] {
	if len(names) == 0 {
		return nil
	}
	values := map[string]Fact[string]{}
	for _, name := range names {
		rooted := path.Join("/", name)
		if _, err := t.locateFile(rooted); err != nil {
			values[name] = failed[string](t, rooted, err)
		} else {
			values[name] = t.setting(rooted)
		}
	}
	return values
}

// setting reads a file as words with single spaces between them. It may be empty.
func (t *tree) setting(name string) Fact[string] {
	return value(t, path.Clean(name), func(text string) (string, error) {
		return clean(strings.Join(strings.Fields(text), " ")), nil
	})
}
