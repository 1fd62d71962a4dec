// Package verbs binds the little of libibverbs and librdmacm that the probe
// needs. It opens them at run time, so the program starts on a host that lacks
// them. Without cgo the package is empty.
package verbs
