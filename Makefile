# Shortcuts. Building and testing need only the go command and a C compiler.

.PHONY: build test test-guest test-kube lint demo dist image clean

build:
	go build .

test:
	go test ./...

# GUEST_TESTS may hold other packages, and flags: make test-guest GUEST_TESTS='-short ./tune'
GUEST_TESTS = ./...
test-guest:
	go test -tags vm -vet=off -v -count=1 -p 1 -timeout 4h -run '^TestGuest' $(GUEST_TESTS)

# Needs kube-apiserver and etcd on PATH.
test-kube:
	RDMA_PREFLIGHT_REQUIRE_TOOLS=1 go test -tags kube -v -count=1 -timeout 30m -run '^TestKube' ./internal/packaging

# golangci-lint finds cached results by content, but they hold the paths of the checkout that made them.
# If that one is gone, exclusions that read the source stop matching. So each checkout has its own cache.
lint: export GOLANGCI_LINT_CACHE = $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/rdma-preflight-lint$(CURDIR)
lint:
	golangci-lint run
	go vet -tags vm,kube ./...
	git grep -lE '^#!.*(bash|sh)$$' -- ':!*.md' ':!*.go' ':!*.txtar' | xargs shellcheck
	@# test-guest would never run a guest test that is named otherwise.
	! git grep -lE '^//go:build.*\bvm\b' -- '*_test.go' | xargs grep -P '^func Test(?!Guest|Main)'

# In guests with Soft-RoCE: the check, fix, probe and undo cycle, then a slow host and its switch port.
# To see only one part: make demo PART=cycle, or PART=switch
demo:
	testdata/guest/demo $(PART)

# Packages in dist/. VERSION and ARCHES may be set: make dist VERSION=1.2.0 ARCHES=amd64
dist:
	internal/packaging/dist dist $(ARCHES)

# Container images in dist/, with the same settings.
image:
	internal/packaging/dist --image dist $(ARCHES)

clean:
	rm -rf dist rdma-preflight
