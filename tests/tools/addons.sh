# shellcheck shell=bash disable=SC2154 # tests/tools/install sources this, and sets $cache.

# The helm command, which must be able to take over the releases that slipway-addons makes.
install_addons() {
	if command -v micromamba >/dev/null; then
		from_conda addons helm kubernetes-helm=4.2
		return
	fi
	CGO_ENABLED=0 GOBIN=$cache/bin go install -ldflags='-s -w' helm.sh/helm/v4/cmd/helm@v4.3.2
}

# Kueue's controller and its chart, for the scenario that SLIPWAY_KUEUE=1 asks for.
install_kueue() {
	local module=sigs.k8s.io/kueue version=v0.17.0
	CGO_ENABLED=0 GOBIN=$cache/bin go install -ldflags='-s -w' "$module/cmd/kueue@$version"
	ln -sfn "$(go env GOMODCACHE)/$module@$version/charts/kueue" "$cache/kueue-chart"
}
