package checks

// A Profile says what to expect of a host.
type Profile struct {
	Name string `json:"name"`

	// MinGbps is the least bandwidth that a probe must reach; 0 for no floor.
	MinGbps float64 `json:"min_gbps,omitempty"`
}
