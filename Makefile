CACHE := $(or $(SLIPWAY_CACHE),$(or $(XDG_CACHE_HOME),$(HOME)/.cache)/slipway)
PROGRAMS ?= slipway slipway-addons slipway-fleet slipway-images
ROUNDS ?= 5
FUZZTIME ?= 30s
ARCHES ?= amd64 arm64
# The scenarios that `make test` has time for. `make scenarios` runs all.
QUICK ?= ^TestReboot$$|^TestAddons[^U]|^TestDNS(Guard|Plain|Registries|Routes)

# Static programs run on the host and in the guest alike, and everything shares one build cache.
export CGO_ENABLED := 0
# A Nix shell brings its own programs.
ifndef IN_NIX_SHELL
export PATH := $(CACHE)/bin:$(PATH)
endif

.PHONY: prerequisites build lab demo test lint unit commands race fuzz scenarios eval bench render check-rendered unpack reference vendor-hashes dist install
.NOTPARALLEL:

build:
	@command -v go >/dev/null || { echo "go is missing: install Go 1.26 or newer" >&2; exit 2; }
	set -e; for program in $(PROGRAMS); do packaging/build build $$program; done

prerequisites:
	@tests/tools/install prerequisites

lab: prerequisites
	@tests/tools/install kubernetes etcd runtime guest $(basename $(notdir $(wildcard tests/tools/*.sh)))

ifdef IN_NIX_SHELL
demo:
	nix --extra-experimental-features 'nix-command flakes' run .#demo

test: unit eval
	@echo "Passed: the unit tests, and the evaluation unless it says that it was skipped."
	@echo "Not run: the scenarios. 'nix flake check' runs them in NixOS virtual machines."
	@echo "Not run: tests/commands, which needs root on Debian, outside this shell."
else
demo: PROGRAMS = slipway slipway-images
demo: prerequisites build
	@tests/tools/install kubernetes etcd runtime guest
	@go test -C tests -c -o ../build/demo ./scenarios
	@build/demo -test.run '^TestReboot$$' -test.timeout=30m -narrate

test: lab unit commands eval
	@tests/scenarios/run '$(QUICK)'
endif

lint:
ifndef IN_NIX_SHELL
	@tests/tools/install linters
endif
	@tests/lint/run

unit: build
	go test -C go ./...
	go test -C tests -count=1 ./generate ./lab/...

commands: lab build
	go test -C tests -count=1 -parallel=6 -timeout=20m -run '$(RUN)' ./commands

# The detector needs cgo. Programs that are built with it also report the goroutines that they leak.
race: export GORACE = atexit_sleep_ms=0
race: lab
	CGO_ENABLED=1 go test -C go -race -timeout=30m ./...
	CGO_ENABLED=1 go build -C go -race -ldflags='-s -w' -o ../build/ ./cmd/...
	go test -C tests -count=1 -parallel=6 -timeout=20m ./commands
	@tests/scenarios/run '^TestAddons[^U]|^TestDNSGuard'

fuzz:
	@set -e; cd go; grep -rHo --include='*_test.go' '^func Fuzz[A-Za-z]*' . | while IFS=': ' read -r file _ name; do \
		go test -run '^$$' -fuzz "^$$name\$$" -fuzztime=$(FUZZTIME) -fuzzminimizetime=1s "$${file%/*}"; done

scenarios: lab build
	@tests/scenarios/run '$(RUN)'

eval:
	@tests/nix/eval/run '$(RUN)'

bench: lab build
	go test -C tests -p 1 -run '^$$' -bench '$(or $(RUN),.)' -benchtime=$(ROUNDS)x -timeout=1h ./commands ./scenarios

render:
	go run -C tests ./generate -hosts '$(HOSTS)' rendered

check-rendered:
	go run -C tests ./generate -check rendered
	@echo "tests/rendered and docs/options.md are what Nix evaluates to"

unpack:
	go run -C tests ./generate unpack

reference: build
	go run -C tests ./generate reference

vendor-hashes:
	go run -C tests ./generate vendor-hashes

dist:
	rm -rf build/dist && mkdir -p build/dist
	set -e; for arch in $(ARCHES); do name=$$(packaging/stage $$arch $(PROGRAMS)); \
		tar -C build/stage --owner=0 --group=0 --sort=name -czf build/dist/$$name.tar.gz $$name; done
	cd build/dist && sha256sum *.tar.gz > SHA256SUMS

install:
	set -e; name=$$(packaging/stage $$(go env GOARCH) $(PROGRAMS)); build/stage/$$name/install
