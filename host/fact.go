package host

import (
	"bytes"
	"encoding/json"
)

// A Fact is one reading of a host. It is known, absent (the host has no such
// thing; the zero Fact), or unreadable for a reason. Absent is never zero.
//
// In JSON a known Fact is its bare value, an absent one is left out, and an
// unreadable one is {"unknown": "the reason"}.
type Fact[T any] struct {
	value T
	known bool
	why   string
}

// Known returns a Fact that holds v.
func Known[T any](v T) Fact[T] { return Fact[T]{value: v, known: true} }

// Unreadable returns a Fact that could not be read, and why not.
func Unreadable[T any](why string) Fact[T] { return Fact[T]{why: why} }

// Get returns the value, and whether it is known.
func (f Fact[T]) Get() (T, bool) { return f.value, f.known }

// Or returns the value if it is known, and fallback otherwise.
func (f Fact[T]) Or(fallback T) T {
	if f.known {
		return f.value
	}
	return fallback
}

// IsKnown reports whether the value was read.
func (f Fact[T]) IsKnown() bool { return f.known }

// IsZero reports whether the fact is absent: neither known nor unreadable.
func (f Fact[T]) IsZero() bool { return !f.known && f.why == "" }

// Why says why the fact is unreadable. It is empty for a known or absent one.
func (f Fact[T]) Why() string { return f.why }

type unreadableJSON struct {
	Why string `json:"unknown"`
}

// MarshalJSON implements [json.Marshaler].
func (f Fact[T]) MarshalJSON() ([]byte, error) {
	switch {
	case f.known:
		return json.Marshal(f.value)
	case f.why != "":
		return json.Marshal(unreadableJSON{f.why})
	}
	return []byte("null"), nil
}

// UnmarshalJSON implements [json.Unmarshaler].
func (f *Fact[T]) UnmarshalJSON(data []byte) error {
	*f = Fact[T]{}
	if string(data) == "null" {
		return nil
	}
	if bytes.HasPrefix(data, []byte("{")) {
		var u unreadableJSON
		if json.Unmarshal(data, &u) == nil && u.Why != "" {
			f.why = u.Why
			return nil
		}
	}
	err := json.Unmarshal(data, &f.value)
	f.known = err == nil
	return err
}
