package host

import "encoding/binary"

const (
	configSize       = 4096
	unprivilegedSize = 64 // all that the kernel shows without CAP_SYS_ADMIN
	extendedStart    = 0x100

	capabilityExpress = 0x10
	capabilityACS     = 0x0D
)

// configSpace is what the checks need from a function's configuration space.
type configSpace struct {
	Express
	link, maxLink Link
}

// decodeConfig gives an absent fact for a function that is not PCI Express.
func decodeConfig(config []byte) Fact[configSpace] {
	switch {
	case len(config) == unprivilegedSize:
		return Unreadable[configSpace](NeedsRoot)
	case len(config) < extendedStart:
		return Unreadable[configSpace]("its configuration space is cut short")
	}
	word := func(at int) int { return int(binary.LittleEndian.Uint16(config[at:])) }
	const status, hasCapabilities = 0x06, 0x10
	if word(status) == 0xFFFF {
		return Unreadable[configSpace]("the device does not answer")
	}
	at := findCapability(config, capabilityExpress)
	if word(status)&hasCapabilities == 0 || at == 0 || at+0x14 > extendedStart {
		return Fact[configSpace]{}
	}
	flags, ability, control := word(at+0x02), word(at+0x04), word(at+0x08)
	linkAbility, linkControl, linkStatus := word(at+0x0C), word(at+0x10), word(at+0x12)
	link := func(register int) Link { return Link{Gen: register & 0xF, Lanes: register >> 4 & 0x3F} }
	return Known(configSpace{
		Express: Express{
			Type:           PortType(flags >> 4 & 0xF),
			PayloadAbility: 128 << (ability & 7),
			MaxPayload:     128 << (control >> 5 & 7),
			MaxReadRequest: 128 << (control >> 12 & 7),
			L0s:            linkControl&1 != 0,
			L1:             linkControl&2 != 0,
			ACS:            acsControl(config),
		},
		link: link(linkStatus), maxLink: link(linkAbility),
	})
}

// findCapability returns a capability's offset, or 0. The list may loop, so
// the walk is no longer than the space has room for.
func findCapability(config []byte, id byte) int {
	at := int(config[0x34]) &^ 3
	for range extendedStart / 4 {
		if at < unprivilegedSize {
			break
		}
		if config[at] == id {
			return at
		}
		at = int(config[at+1]) &^ 3
	}
	return 0
}

func acsControl(config []byte) Fact[uint16] {
	if len(config) < configSize {
		return Unreadable[uint16]("its extended configuration space is not shown")
	}
	at := extendedStart
	for range configSize / 4 {
		if at < extendedStart || at+8 > len(config) {
			break
		}
		header := binary.LittleEndian.Uint32(config[at:])
		if header&0xFFFF == capabilityACS {
			return Known(binary.LittleEndian.Uint16(config[at+6:]))
		}
		at = int(header>>20) &^ 3
	}
	return Fact[uint16]{}
}
