# shellcheck shell=bash disable=SC2154 # tests/tools/install sources this file, and sets $cache.

# CoreDNS, and a small Debian tree with the registry and with the guest's dnsmasq, openresolv and glibc.
install_dns() {
	if command -v micromamba >/dev/null; then
		from_conda dns coredns coredns=1.8.4
	else
		CGO_ENABLED=0 GOBIN=$cache/bin go install github.com/coredns/coredns@v1.14.7
	fi
	need mmdebstrap "the package mmdebstrap"
	rm -rf "$cache/dns"
	mmdebstrap --variant=extract --include=coreutils,dash,dnsmasq-base,docker-registry,libc-bin,openresolv \
		trixie "$cache/dns"
}
