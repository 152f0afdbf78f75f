# shellcheck shell=bash disable=SC2154 # install sources this, and sets $cache.

# Amazon's own stand-in for the EC2 metadata service.
install_notices() {
	CGO_ENABLED=0 GOBIN=$cache/bin go install -tags aemmlinux -ldflags='-s -w' \
		github.com/aws/amazon-ec2-metadata-mock/cmd/ec2-metadata-mock@v1.13.0
}
