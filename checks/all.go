package checks

// Builtin returns the checks that come with the program, in the order of a report.
func Builtin() []Check {
	return []Check{
		rdmaDevice, rdmaAccess, rdmaMemlock, rdmaEnv,
		portState, portRate, portErrors, portPKey,
		pcieLink, pcieShared, pciePayload, pcieASPM, pcieErrors, pcieIOMMU,
		numaLocality, numaIRQ,
		firmwareVersion, driverVersion,
		memoryHugePages,
		sysctlBuffers, sysctlNUMA, sysctlARP,
		roceGID, roceMTU, rocePFC, roceQoS, roceECN,
		nicCoalescing, nicBond,
		cpuGovernor, cpuIdle,
		gpuACS, gpuPeerMemory, gpuLocality,
		peerConfig, probeBandwidth,
	}
}
