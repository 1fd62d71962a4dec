// Package affinity ties the calling thread to CPUs, and memory to NUMA nodes. It also keeps signals from the thread.
package affinity

import (
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// maxCPUs is the kernel's own limit. unix.CPUSet stops at 1024.
const maxCPUs = 8192

// Allowed returns the CPUs that this thread may run on.
func Allowed() ([]int, error) {
	mask := unix.NewCPUSet(maxCPUs)
	err := unix.SchedGetaffinityDynamic(0, mask)
	var cpus []int
	for cpu := range maxCPUs {
		if mask.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus, err
}

// Pin keeps this goroutine on its thread, and that on these CPUs. unpin gives the thread
// its old CPUs back: it may be the main one, whose CPUs the checks read as those of the process.
func Pin(cpus ...int) (unpin func(), err error) {
	old := unix.NewCPUSet(maxCPUs)
	mask := unix.NewCPUSet(maxCPUs)
	for _, cpu := range cpus {
		mask.Set(cpu)
	}
	runtime.LockOSThread()
	err = unix.SchedGetaffinityDynamic(0, old)
	if err == nil {
		err = unix.SchedSetaffinityDynamic(0, mask)
	}
	if err != nil {
		runtime.UnlockOSThread()
		return nil, err
	}
	return func() {
		_ = unix.SchedSetaffinityDynamic(0, old) // it was valid a moment ago
		runtime.UnlockOSThread()
	}, nil
}

// BindMemory lets this thread, and a process that it starts, take memory only from these nodes.
func BindMemory(nodes []int) error {
	mask, bits := nodeMask(nodes...)
	_, _, errno := unix.RawSyscall(unix.SYS_SET_MEMPOLICY, unix.MPOL_BIND, uintptr(unsafe.Pointer(&mask[0])), bits)
	if errno != 0 {
		return errno
	}
	return nil
}

// PreferNode asks for the pages of a mapping to come from a node. Where a container
// forbids that, they land beside the thread that touches them first.
func PreferNode(mapping []byte, node int) {
	mask, bits := nodeMask(node)
	_, _, _ = unix.Syscall6(unix.SYS_MBIND, uintptr(unsafe.Pointer(&mapping[0])), uintptr(len(mapping)),
		unix.MPOL_PREFERRED, uintptr(unsafe.Pointer(&mask[0])), bits, 0)
}

// nodeMask returns a set in the kernel's form, which reads one bit fewer than it is told.
func nodeMask(nodes ...int) (mask []uint64, bits uintptr) {
	mask = make([]uint64, slices.Max(nodes)/64+1)
	for _, n := range nodes {
		mask[n/64] |= 1 << (n % 64)
	}
	return mask, uintptr(64*len(mask) + 1)
}

// HoldSignals keeps the goroutine on its thread until release is called, and keeps away the signals
// that ask nobody to stop. Go interrupts its own threads with SIGURG, and some kernel calls give up at any signal.
func HoldSignals() (release func()) {
	runtime.LockOSThread()
	var held, old unix.Sigset_t
	held.Val[0] = 1<<(unix.SIGURG-1) | 1<<(unix.SIGCHLD-1) | 1<<(unix.SIGWINCH-1)
	_ = unix.PthreadSigmask(unix.SIG_BLOCK, &held, &old) // it fails only on a bad argument
	return func() {
		_ = unix.PthreadSigmask(unix.SIG_SETMASK, &old, nil)
		runtime.UnlockOSThread()
	}
}
