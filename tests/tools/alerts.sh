# shellcheck shell=bash disable=SC2154 # tests/tools/install sources this, and sets $cache.

# Prometheus and promtool, from the oldest Debian that the lab runs on.
install_alerts() {
	need mmdebstrap "the package mmdebstrap"
	rm -rf "$cache/alerts"
	mmdebstrap --variant=extract --include=prometheus bookworm "$cache/alerts"
	ln -sf "$cache"/alerts/usr/bin/{prometheus,promtool} "$cache/bin/"
}
