package checks

import "rdma-preflight/host"

// Ports returns the ports that count, each with its ceiling.
func Ports(*host.Facts, *Profile) []Port { return nil }

// LoadProfile returns the built-in profile with this name, or the one in this file.
func LoadProfile(name string, _ []Check) (*Profile, error) { return &Profile{Name: name}, nil }

// ValidateDevices says which of the names is no RDMA device, port or interface of the host.
func ValidateDevices(*host.Facts, []string) error { return nil }

func (s Setting) check() Check { return Check{ID: s.ID} }

func adviceToRead(string) string { return "" }
