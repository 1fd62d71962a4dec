package tune

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"rdma-preflight/host"
	"rdma-preflight/internal/kernel/affinity"
	"rdma-preflight/internal/kernel/dcb"
	"rdma-preflight/internal/kernel/ethtool"
	"rdma-preflight/internal/kernel/netconf"
	"rdma-preflight/internal/kernel/sysfs"
	"rdma-preflight/internal/lists"
)

// A kernel holds every call by which the engine changes a host, and the reads
// that are not of files. Tests put a temporary tree and models of drivers behind it.
type kernel struct {
	root string // the folder that holds sys/ and proc/; empty for the running host

	store    func(file string, offset int64, data []byte) error
	mkdir    func(folder string) error
	rmdir    func(folder string) error
	counters func(device string, port int) map[string]uint64

	checkNamespace func(iface string) error
	listAddressing func(indexes []int) ([]netconf.Item, error)
	addAddressing  func(netconf.Item) error

	setMTU        func(iface string, mtu int) error
	getAdaptiveRX func(iface string) (bool, error)
	setAdaptiveRX func(iface string, on bool) error
	getPause      func(iface string) (ethtool.Pause, error)
	setPause      func(iface string, pause ethtool.Pause) error
	getDCB        func(iface string) (dcb.Config, error)
	setPFC        func(iface string, pfc dcb.PFC) error
	setETS        func(iface string, ets dcb.ETS) error
	addApp        func(iface string, app dcb.App) error
	deleteApp     func(iface string, app dcb.App) error
}

func runningKernel() *kernel {
	return &kernel{
		store:    store,
		mkdir:    func(folder string) error { return os.Mkdir(folder, 0o755) },
		rmdir:    unix.Rmdir,
		counters: host.ReadCounters,

		checkNamespace: netconf.CheckNamespace,
		listAddressing: netconf.List,
		addAddressing:  netconf.Add,

		setMTU:        setMTU,
		getAdaptiveRX: ethtool.AdaptiveRX,
		setAdaptiveRX: ethtool.SetAdaptiveRX,
		getPause:      ethtool.GetPause,
		setPause:      ethtool.SetPause,
		getDCB:        dcb.Get,
		setPFC:        dcb.SetPFC,
		setETS:        dcb.SetETS,
		addApp:        dcb.AddApp,
		deleteApp:     dcb.DeleteApp,
	}
}

// store makes exactly one write, since the kernel takes each as a whole value.
func store(file string, offset int64, data []byte) error {
	fd, err := unix.Open(file, unix.O_WRONLY|unix.O_CLOEXEC|unix.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	if offset > 0 {
		_, err = unix.Pwrite(fd, data, offset)
	} else {
		_, err = unix.Write(fd, data)
	}
	closeErr := unix.Close(fd)
	return errors.Join(err, closeErr)
}

// read returns the value of a setting of any kind.
func (k *kernel) read(t Target) (string, error) {
	if err := k.checkDevices(t); err != nil {
		return "", err
	}
	return t.handler().read(k, t)
}

// write sets a setting of any kind.
func (k *kernel) write(t Target, value string) error {
	if err := k.checkDevices(t); err != nil {
		return err
	}
	return t.handler().write(k, t, value)
}

// checkDevices refuses a name that would lead to another folder, or to another interface.
func (k *kernel) checkDevices(t Target) error {
	for _, name := range []string{t.Interface, t.Device} {
		if strings.Contains(name, "/") || name == "." || name == ".." {
			return fmt.Errorf("%.60q is not the name of a device", name)
		}
	}
	return k.checkInterface(t)
}

// maxValue is above the longest list of 8192 CPUs.
const maxValue = 64 << 10

// readValue reads a file in /sys or /proc that holds one line.
func (k *kernel) readValue(file string, check pathCheck) (string, error) {
	resolved, err := k.resolve(file, check)
	if err != nil {
		return "", err
	}
	// A plain descriptor that does not block: some files under /sys are streams.
	fd, err := unix.Open(resolved, unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return "", &os.PathError{Op: "open", Path: file, Err: err}
	}
	defer unix.Close(fd)
	data := make([]byte, maxValue)
	n, err := unix.Read(fd, data)
	if err != nil {
		return "", &os.PathError{Op: "read", Path: file, Err: err}
	}
	text := strings.TrimSpace(string(data[:n]))
	if n == maxValue || strings.ContainsAny(text, "\n\x00") {
		return "", heldError(file + " holds more than one value, so a change could not be undone")
	}
	return sysfs.Chosen(text), nil
}

// writeValue writes a file in /sys or /proc that holds one line.
func (k *kernel) writeValue(file string, check pathCheck, value string) error {
	resolved, err := k.resolve(file, check)
	if err != nil {
		return err
	}
	// At a signal, a pool of huge pages stops growing, and the write still succeeds (mm/hugetlb.c).
	release := affinity.HoldSignals()
	defer release()
	if err := k.store(resolved, 0, []byte(value+"\n")); err != nil {
		return fmt.Errorf("the kernel refused: %w", err)
	}
	return nil
}

// text returns a small file's content, or nothing if it cannot be read.
func (k *kernel) text(file string) string {
	data, _ := os.ReadFile(k.root + file)
	return strings.TrimSpace(string(data))
}

// link returns where a symbolic link points, or nothing.
func (k *kernel) link(file string) string {
	target, _ := os.Readlink(k.root + file)
	return target
}

// list returns the names in a folder, or none.
func (k *kernel) list(folder string) []string {
	entries, _ := os.ReadDir(k.root + folder)
	return lists.Map(entries, fs.DirEntry.Name)
}

func (k *kernel) exists(file string) bool {
	_, err := os.Stat(k.root + file)
	return err == nil
}

// isGone reports whether an error says that a setting's owner no longer exists.
func isGone(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENODEV) }

// A heldError says why a change cannot be made although nothing went wrong.
// The change is then Held, not Failed.
type heldError string

func (e heldError) Error() string { return string(e) }

// forbidden lists, as patterns, the files and folders under /sys and /proc/sys
// that are no tuning settings.
var forbidden = []string{
	// These name a program for the kernel to run.
	"/proc/sys/kernel/core_pattern", "/proc/sys/kernel/hotplug", "/proc/sys/kernel/modprobe",
	"/proc/sys/kernel/poweroff_cmd", "/proc/sys/kernel/usermodehelper", "/proc/sys/fs/binfmt_misc",
	"/sys/kernel/uevent_helper", "/sys/fs/cgroup/release_agent", "/sys/fs/cgroup/*/release_agent",
	"/sys/module/*/parameters/*_prog", "/sys/module/*/parameters/*helper*",
	// These cannot be undone.
	"/proc/sys/kernel/modules_disabled", "/proc/sys/kernel/kexec_load_disabled",
	// These reach firmware, power or security.
	"/sys/module/firmware_class", "/sys/firmware", "/sys/power", "/sys/kernel/security", "/sys/fs/selinux",
}

// A pathCheck says why a file must not be written.
type pathCheck func(file string) error

// checkTunablePath accepts what is under /sys or /proc/sys, and is not forbidden.
func checkTunablePath(file string) error {
	file = path.Clean(file)
	if !strings.HasPrefix(file, "/sys/") && !strings.HasPrefix(file, "/proc/sys/") {
		return fmt.Errorf("%s is outside /sys and /proc/sys", file)
	}
	for above := file; above != "/"; above = path.Dir(above) {
		for _, pattern := range forbidden {
			if ok, _ := path.Match(pattern, above); ok {
				return fmt.Errorf("%s is never written: it is no tuning setting", file)
			}
		}
	}
	return nil
}

// checkTextPath also refuses PCI configuration space.
func checkTextPath(file string) error {
	if err := checkTunablePath(file); err != nil {
		return err
	}
	file = path.Clean(file)
	if path.Base(file) == "config" {
		return fmt.Errorf("%s is never written as text", file)
	}
	return nil
}

// resolve returns the real file behind a path, if both pass the check.
func (k *kernel) resolve(file string, check pathCheck) (string, error) {
	if err := check(file); err != nil {
		return "", err
	}
	resolved, err := filepath.EvalSymlinks(k.root + path.Clean(file))
	if err != nil {
		return "", err
	}
	inside, ok := strings.CutPrefix(resolved, k.root)
	if !ok {
		return "", fmt.Errorf("%s leads outside /sys and /proc/sys", file)
	}
	return resolved, check(inside)
}

// A register is 16 bits of a capability in a function's configuration space.
type register struct {
	capability string
	find       func(config []byte) int // the capability's offset, or 0
	offset     int                     // within the capability
}

// A registerValue is what one function's register holds, and where it is.
type registerValue struct {
	file   string
	offset int
	value  uint16
}

func (k *kernel) readRegister(address string, r register) (registerValue, error) {
	file, err := k.resolve("/sys/bus/pci/devices/"+address+"/config", checkTunablePath)
	if err != nil {
		return registerValue{}, err
	}
	config, err := os.ReadFile(file)
	if err != nil {
		return registerValue{}, err
	}
	start := r.find(config)
	offset := start + r.offset
	if start == 0 || offset+2 > len(config) {
		return registerValue{}, fmt.Errorf("%s shows no %s", address, r.capability)
	}
	return registerValue{file, offset, binary.LittleEndian.Uint16(config[offset:])}, nil
}

// updateRegister changes the bits in the mask. It writes only the register's two
// bytes: a status register lies next to it, whose bits are cleared by writing them back.
func (k *kernel) updateRegister(address string, r register, mask, value uint16) error {
	old, err := k.readRegister(address, r)
	if err != nil {
		return err
	}
	updated := (old.value &^ mask) | (value & mask)
	data := binary.LittleEndian.AppendUint16(nil, updated)
	err = k.store(old.file, int64(old.offset), data)
	if errors.Is(err, unix.EPERM) {
		return heldError("the kernel forbids writes to configuration space, as it does under lockdown")
	}
	return err
}
