#include "loop.h"

#include <sched.h>
#include <time.h>

#define LOAD(x) __atomic_load_n(&(x), __ATOMIC_ACQUIRE)
#define STORE(x, value) __atomic_store_n(&(x), value, __ATOMIC_RELEASE)
#define HOT static inline __attribute__((always_inline))

enum { POLL_BATCH = 128 };

// A work request's id holds its queue's index, and the number of sends that
// its completion stands for. A receive has none, and a credit has GRANT.
#define GRANT UINT32_MAX
HOT uint64_t request_id(const struct lane *l, const struct queue *q, uint32_t sends)
{
	return (uint64_t)(q - l->queues) << 32 | sends;
}

uint64_t now_ns(void)
{
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return (uint64_t)t.tv_sec * 1000000000 + t.tv_nsec;
}

static int fail(struct lane *l, int fault, int code)
{
	l->fault = fault;
	l->code = code;
	return -1;
}

HOT void publish(struct lane *l, uint64_t done, uint64_t ns)
{
	STORE(l->sequence, l->sequence + 1);
	STORE(l->done, done);
	STORE(l->done_ns, ns);
	STORE(l->sequence, l->sequence + 1);
}

HOT uint64_t least(uint64_t a, uint64_t b) { return a < b ? a : b; }

HOT uint32_t next_slot(const struct lane *l, uint32_t offset)
{
	return offset + l->stride < l->span ? offset + l->stride : 0;
}

// post_sends posts one request a call, as perftest does, until the queue has
// posted upto. The last of all is signaled, so that a counted run ends.
HOT int post_sends(struct lane *l, struct queue *q, uint64_t upto, uint64_t last)
{
	abi_post_send *post = q->qp->context->post_send;
	struct abi_sge sge = {.length = l->size, .lkey = q->lkey};
	struct abi_send_wr wr = {.sg_list = &sge, .num_sge = 1, .opcode = l->opcode, .rkey = q->rkey}, *bad;
	while (q->posted < upto) {
		sge.addr = q->local + q->offset;
		wr.remote_addr = q->remote + q->offset;
		wr.wr_id = request_id(l, q, ++q->unsignaled);
		wr.send_flags = l->flags;
		if (++q->posted == last || q->unsignaled == l->signal_every) {
			wr.send_flags |= ABI_SEND_SIGNALED;
			q->unsignaled = 0;
		}
		int err = post(q->qp, &wr, &bad);
		if (err)
			return fail(l, FAULT_POST, err);
		q->offset = next_slot(l, q->offset);
	}
	return 0;
}

HOT int post_receives(struct lane *l, struct queue *q)
{
	while (q->receives_posted - q->received < l->receive_depth) {
		struct abi_sge sge = {q->inbox + q->inbox_offset, l->size, q->lkey};
		struct abi_recv_wr wr = {.wr_id = request_id(l, q, 0), .sg_list = &sge, .num_sge = 1}, *bad;
		int err = q->qp->context->post_recv(q->qp, &wr, &bad);
		if (err)
			return fail(l, FAULT_POST, err);
		q->receives_posted++;
		q->inbox_offset = next_slot(l, q->inbox_offset);
	}
	return 0;
}

HOT uint8_t *byte_at(uint64_t address) { return (uint8_t *)(uintptr_t)address; }

HOT uint32_t batch_of(uint32_t receives) { return (receives + 3) / 4; }

// grant tells the peer how many batches of receives have been replaced.
static int grant(struct lane *l, struct queue *q)
{
	uint64_t batches = (q->receives_posted - l->receive_depth) / batch_of(l->receive_depth);
	if (batches == q->batches_out || q->granting)
		return 0;
	*byte_at(q->credit_out) = q->batches_out = batches;
	q->granting = 1;
	struct abi_sge sge = {q->credit_out, 1, q->lkey};
	struct abi_send_wr *bad, wr = {.wr_id = request_id(l, q, GRANT), .sg_list = &sge, .num_sge = 1,
				       .opcode = ABI_WR_RDMA_WRITE, .send_flags = ABI_SEND_SIGNALED,
				       .remote_addr = q->credit_remote, .rkey = q->rkey};
	int err = q->qp->context->post_send(q->qp, &wr, &bad);
	return err ? fail(l, FAULT_POST, err) : 0;
}

// credit returns how many sends in all the peer has receives for.
HOT uint64_t credit(const struct lane *l, struct queue *q)
{
	q->batches_in += (uint8_t)(LOAD(*byte_at(q->credit_in)) - q->batches_in);
	return l->peer_receives + q->batches_in * batch_of(l->peer_receives);
}

// reap polls once, and adds the sends that completed to *sends.
HOT int reap(struct lane *l, uint64_t *sends)
{
	struct abi_wc wc[POLL_BATCH];
	int n = l->cq->context->poll_cq(l->cq, POLL_BATCH, wc);
	if (n < 0)
		return fail(l, FAULT_POLL, n);
	for (int i = 0; i < n; i++) {
		if (wc[i].status != ABI_WC_SUCCESS) {
			l->vendor_code = wc[i].vendor_err;
			return fail(l, FAULT_COMPLETION, wc[i].status);
		}
		struct queue *q = &l->queues[wc[i].wr_id >> 32];
		uint32_t count = (uint32_t)wc[i].wr_id;
		if (count == GRANT) {
			q->granting = 0;
		} else if (count) {
			STORE(q->completed, q->completed + count);
			*sends += count;
		} else if (wc[i].byte_len == l->size) {
			STORE(q->received, q->received + 1);
		} else {
			return fail(l, FAULT_LENGTH, wc[i].byte_len);
		}
	}
	return n;
}

int lane_post_receives(struct lane *l)
{
	for (struct queue *q = l->queues; q < l->queues + l->count; q++)
		if (post_receives(l, q) || (l->grants && grant(l, q)))
			return -1;
	return 0;
}

int lane_step(struct lane *l)
{
	uint64_t allowed = LOAD(l->allowed), sends = 0;
	for (struct queue *q = l->queues; q < l->queues + l->count; q++) {
		uint64_t upto = least(q->completed + l->depth, allowed);
		if (l->peer_receives)
			upto = least(upto, credit(l, q));
		if (q->posted < upto && post_sends(l, q, upto, allowed))
			return -1;
	}
	int n = reap(l, &sends);
	if (sends)
		publish(l, l->done + sends, now_ns());
	return n;
}

void lane_stream(struct lane *l)
{
	while (!LOAD(l->stop)) {
		int n = lane_step(l);
		if (n < 0 || (n && l->receive_depth && lane_post_receives(l)))
			return;
		if (!n && l->yield)
			sched_yield();
	}
}

// A written message announces itself by its last byte, which is never zero.
HOT uint8_t marker(uint64_t message) { return message % 255 + 1; }

HOT uint8_t *last_byte(const struct lane *l, uint64_t buffer) { return byte_at(buffer + l->size - 1); }

HOT int has_arrived(const struct lane *l, const struct queue *q, uint64_t message)
{
	switch (l->opcode) {
	case ABI_WR_RDMA_WRITE:
		return LOAD(*last_byte(l, q->inbox)) == marker(message);
	case ABI_WR_SEND:
		return q->received >= message;
	}
	return 1; // a read is its own answer
}

// await spins until our last send has completed and the peer's message is here.
HOT int await(struct lane *l, struct queue *q, uint64_t message)
{
	uint64_t sends = 0;
	for (;;) {
		if ((q->completed < q->posted || l->receive_depth) && reap(l, &sends) < 0)
			return -1;
		if (q->completed == q->posted && has_arrived(l, q, message))
			return 0;
		if (LOAD(l->stop))
			return -1;
		if (l->yield)
			sched_yield();
	}
}

HOT int post_one(struct lane *l, struct queue *q)
{
	uint64_t message = q->posted + 1;
	if (l->opcode == ABI_WR_RDMA_WRITE)
		*last_byte(l, q->local) = marker(message);
	return post_sends(l, q, message, message);
}

HOT void record(struct lane *l, uint64_t ns)
{
	int shift = 63 - __builtin_clzll(ns | 1 << SUB_BITS) - SUB_BITS;
	uint64_t bin = ((uint64_t)shift << SUB_BITS) + (ns >> shift);
	l->bins[bin < BINS ? bin : BINS - 1]++;
	l->total_ns += ns;
	if (!l->min_ns || ns < l->min_ns)
		l->min_ns = ns;
	if (ns > l->max_ns)
		l->max_ns = ns;
}

// lane_ping times round trips from one post to the next. The histogram and
// the receive queue are kept up while a message is on its way.
void lane_ping(struct lane *l)
{
	struct queue *q = l->queues;
	for (uint64_t before = 0;;) {
		uint64_t done = q->posted, now = now_ns();
		int more = done < LOAD(l->allowed) && !LOAD(l->stop);
		if (more && (post_one(l, q) || post_receives(l, q)))
			return;
		if (done > LOAD(l->warm_up))
			record(l, now - before);
		publish(l, done, now);
		before = now;
		if (!more || await(l, q, q->posted))
			return;
	}
}

void lane_pong(struct lane *l)
{
	struct queue *q = l->queues;
	while (!await(l, q, q->posted + 1) && !post_one(l, q) && !post_receives(l, q))
		;
}

void lane_warm_up(struct lane *l, uint64_t round_trips) { STORE(l->warm_up, round_trips); }

void lane_allow(struct lane *l, uint64_t messages) { STORE(l->allowed, messages); }

void lane_stop(struct lane *l) { STORE(l->stop, 1); }

struct sample lane_sample(struct lane *l)
{
	struct sample s = {.least = UINT64_MAX};
	for (;; sched_yield()) {
		uint64_t sequence = LOAD(l->sequence);
		s.done = LOAD(l->done);
		s.ns = LOAD(l->done_ns);
		if (sequence % 2 == 0 && sequence == LOAD(l->sequence))
			break;
	}
	for (struct queue *q = l->queues; q < l->queues + l->count; q++) {
		s.least = least(s.least, LOAD(q->completed));
		s.received += LOAD(q->received);
	}
	return s;
}
