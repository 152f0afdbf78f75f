# The scenarios as one program, for the VM tests.
{ buildGoModule, lib }:
buildGoModule {
  name = "slipway-scenarios";
  src = lib.fileset.toSource {
    root = ../.;
    fileset = lib.fileset.unions [
      ../commands
      ../generate
      ../go.mod
      ../go.sum
      ../lab
      ../scenarios
    ];
  };
  vendorHash = lib.fileContents ../vendor-hash;
  env.CGO_ENABLED = 0;
  buildPhase = "go test -c -o $out/bin/scenarios ./scenarios";
  dontInstall = true;
  doCheck = false;
}
