package checks

// Builtin returns the checks that come with the program, in the order of a report.
func Builtin() []Check {
	return []Check{peerConfig, probeBandwidth}
}
