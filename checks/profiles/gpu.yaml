# A host that runs GPUDirect RDMA.
format: 1
name: gpu
extends: health
also: [pcie, roce.mtu, sysctl.numa, gpu]
