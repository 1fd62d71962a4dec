// Preloaded, this makes librdmacm keep every queue pair, as a faulty provider would.
int ibv_destroy_qp(void *qp)
{
	(void)qp;
	return 0;
}
