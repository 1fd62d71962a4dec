package host

// Phase says when a probe ran.
type Phase string

// The phases of a probe.
const (
	Single Phase = "single"
	Before Phase = "before"
	After  Phase = "after"
)

// A Probe is one measurement, or the failure to make one.
type Probe struct {
	Phase    Phase    `json:"phase"`
	Device   string   `json:"device"`
	Port     int      `json:"port,omitempty"`
	Peer     string   `json:"peer,omitempty"` // empty for loopback
	Software bool     `json:"software,omitempty"`
	Op       string   `json:"op"`
	Size     int      `json:"size"`
	Gbps     float64  `json:"gbps"` // the median of the windows
	Mpps     float64  `json:"mpps"`
	Latency  *Latency `json:"latency_us,omitempty"`
	Verified bool     `json:"verified"`

	WindowsGbps []float64  `json:"windows_gbps,omitempty"`
	Directions  *Duplex    `json:"directions,omitempty"` // Gbps is then their sum
	CPUPercent  float64    `json:"cpu_percent,omitempty"`
	Parameters  Parameters `json:"parameters,omitzero"`

	CounterGrowth map[string]uint64 `json:"counter_growth,omitempty"`
	Interrupted   bool              `json:"interrupted,omitempty"`
	Failure       *Failure          `json:"failure,omitempty"`
}

// Duplex is the bandwidth of each direction of a bidirectional probe.
type Duplex struct {
	OutGbps float64 `json:"out_gbps"`
	InGbps  float64 `json:"in_gbps"`
}

// Latency is a distribution in microseconds.
type Latency struct {
	Min       float64  `json:"min,omitempty"`
	P50       float64  `json:"p50"`
	P99       float64  `json:"p99"`
	P999      float64  `json:"p99_9,omitempty"`
	Max       float64  `json:"max,omitempty"`
	Samples   uint64   `json:"samples,omitempty"`
	Histogram []Bucket `json:"histogram,omitempty"`
}

// A Bucket counts the samples from FromUS up to ToUS.
type Bucket struct {
	FromUS float64 `json:"from"`
	ToUS   float64 `json:"to"`
	Count  uint64  `json:"count"`
}

// Parameters records each choice that a probe made or was given.
type Parameters struct {
	QPs             int    `json:"qps"`
	Threads         int    `json:"threads"`
	TxDepth         int    `json:"tx_depth"`
	Inline          int    `json:"inline"`
	Bidirectional   bool   `json:"bidirectional,omitempty"`
	MTU             int    `json:"mtu"`
	GIDIndex        int    `json:"gid_index"`
	TrafficClass    int    `json:"tclass"`
	PKeyIndex       int    `json:"pkey_index"`
	CPUs            CPUSet `json:"cpus,omitzero"`
	HugePages       bool   `json:"huge_pages"`
	RelaxedOrdering bool   `json:"relaxed_ordering"`
}

// A Failure says where a probe stopped, why, and what to do next.
type Failure struct {
	Stage  string `json:"stage"` // load, open, register, connect or transfer
	Cause  string `json:"cause"`
	Advice string `json:"advice,omitempty"`
}

// Peer is what the other end of a probe said about itself.
type Peer struct {
	Address  string `json:"address"`
	Hostname string `json:"hostname"`
}
