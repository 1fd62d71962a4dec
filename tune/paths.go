package tune

import (
	"fmt"
	"path"
	"regexp"
	"strings"
)

// forbidden lists, as patterns, what lies under /sys or /proc/sys and is still
// no tuning: it names a program for the kernel to run, cannot be taken back, or
// reaches firmware and power.
var forbidden = []string{
	"/proc/sys/kernel/core_pattern", "/proc/sys/kernel/hotplug", "/proc/sys/kernel/modprobe",
	"/proc/sys/kernel/poweroff_cmd", "/proc/sys/kernel/usermodehelper", "/proc/sys/fs/binfmt_misc",
	"/sys/kernel/uevent_helper", "/sys/fs/cgroup/release_agent", "/sys/fs/cgroup/*/release_agent",
	"/sys/module/*/parameters/*_prog", "/sys/module/*/parameters/*helper*", "/sys/module/firmware_class",
	"/proc/sys/kernel/modules_disabled", "/proc/sys/kernel/kexec_load_disabled",
	"/sys/firmware", "/sys/power", "/sys/kernel/security", "/sys/fs/selinux",
}

// checkPath says why a target's file may not be written. The file is the
// target's own path, or what that resolves to.
func checkPath(kind Kind, file string) error {
	clean := path.Clean(file)
	if kind == kindIRQ {
		if ok, _ := path.Match("/proc/irq/*/smp_affinity_list", clean); !ok {
			return fmt.Errorf("%s is not an interrupt's affinity", clean)
		}
		return nil
	}
	if !strings.HasPrefix(clean, "/sys/") && !strings.HasPrefix(clean, "/proc/sys/") {
		return fmt.Errorf("%s is outside /sys and /proc/sys", clean)
	}
	for above := clean; above != "/"; above = path.Dir(above) {
		for _, pattern := range forbidden {
			if ok, _ := path.Match(pattern, above); ok {
				return fmt.Errorf("%s is never written: it is no tuning setting", clean)
			}
		}
	}
	if path.Base(clean) == "config" && kind != kindReadRequest && kind != kindACS {
		return fmt.Errorf("%s is never written as text", clean)
	}
	return nil
}

var resetsInterface = regexp.MustCompile(`^/sys/.*/net/([^/]+)/(mtu|flags|carrier|proto_down)$`)

// interfaceResetBy returns the interface whose link a write to the file may drop.
func interfaceResetBy(file string) string {
	if match := resetsInterface.FindStringSubmatch(path.Clean(file)); match != nil {
		return match[1]
	}
	return ""
}
