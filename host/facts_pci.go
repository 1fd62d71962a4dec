package host

import "fmt"

// A PCIFunction is an adapter, a GPU, or a bridge above one.
type PCIFunction struct {
	Address string `json:"address"`
	Parent  string `json:"parent,omitempty"` // the bridge above it; empty on a root bus
	PhysFn  string `json:"physfn,omitempty"` // for a virtual function whose physical one is visible
	Vendor  uint16 `json:"vendor"`
	Device  uint16 `json:"device"`
	Class   uint32 `json:"class"`
	Product string `json:"product,omitempty"`
	Driver  string `json:"driver,omitempty"`

	RDMAElsewhere bool `json:"rdma_elsewhere,omitempty"` // its RDMA device is in another network namespace

	Interfaces []string     `json:"interfaces,omitempty"`
	Bonded     bool         `json:"bonded,omitempty"`   // one of its interfaces is a member of a bond
	Node       Fact[int]    `json:"numa_node,omitzero"` // -1 where the firmware names none
	LocalCPUs  Fact[CPUSet] `json:"local_cpus,omitzero"`
	IRQs       Fact[[]IRQ]  `json:"irqs,omitzero"`

	Link    Fact[Link]    `json:"link,omitzero"`
	MaxLink Fact[Link]    `json:"max_link,omitzero"`
	Express Fact[Express] `json:"express,omitzero"` // from configuration space, which needs root
	Errors  Fact[AER]     `json:"aer,omitzero"`
	IOMMU   Fact[string]  `json:"iommu,omitzero"` // its group's domain type: identity, DMA, DMA-FQ, ...
}

// A Link is the generation and width of a PCIe link.
type Link struct {
	Gen   int `json:"gen"`
	Lanes int `json:"lanes"`
}

func (l Link) String() string { return fmt.Sprintf("Gen%d x%d", l.Gen, l.Lanes) }

func (l Link) valid() bool { return l.Gen >= 1 && l.Gen <= 7 && l.Lanes >= 1 && l.Lanes <= 32 }

// PortType is the role of a PCI Express function.
type PortType int

// The roles that matter on the way from an adapter to the CPU.
const (
	Endpoint           PortType = 0
	RootPort           PortType = 4
	UpstreamPort       PortType = 5
	DownstreamPort     PortType = 6
	IntegratedEndpoint PortType = 9
)

// Express holds the settings in a function's PCI Express capability.
type Express struct {
	Type           PortType     `json:"port_type"`
	MaxPayload     int          `json:"max_payload"`
	PayloadAbility int          `json:"max_payload_supported"`
	MaxReadRequest int          `json:"max_read_request"`
	L0s            bool         `json:"aspm_l0s,omitempty"`
	L1             bool         `json:"aspm_l1,omitempty"`
	ACS            Fact[uint16] `json:"acs_control,omitzero"`
}

// ACSRedirect are the ACS control bits that send peer-to-peer requests and
// completions up to the root complex.
const ACSRedirect = 0x4 | 0x8

// AER counts PCIe errors since boot.
type AER struct {
	Correctable uint64 `json:"correctable"`
	NonFatal    uint64 `json:"nonfatal"`
	Fatal       uint64 `json:"fatal"`
}

// An IRQ is an interrupt that has a handler.
type IRQ struct {
	Number    int          `json:"number"`
	CPUs      Fact[CPUSet] `json:"cpus,omitzero"`      // where it is allowed to run
	Effective CPUSet       `json:"effective,omitzero"` // where it does run; read only if it has a choice
	Name      string       `json:"name,omitempty"`     // its handler; read for the first, and for those that may run far from the device
	Managed   bool         `json:"managed,omitempty"`  // the kernel places it and refuses changes
}
