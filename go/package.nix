{
  buildGoModule,
  installShellFiles,
  lib,
  stdenv,
  # A folder of cmd/. Each is a package of its own, so that no worker carries Helm.
  program ? "slipway",
}:
let
  # A program of its own keeps containerd's client out of the daemon's memory.
  commands = [ program ] ++ lib.optional (program == "slipway") "slipway-images";
  isForOperators = program == "slipway-fleet";
in
buildGoModule (finalAttrs: {
  pname = program;
  version = "0.1.0";

  src = lib.fileset.toSource {
    root = ./.;
    fileset = lib.fileset.unions [
      ./cmd
      ./go.mod
      ./go.sum
      ./internal
    ];
  };
  vendorHash = lib.fileContents ./vendor-hash;
  # With one name, all the programs and the checks share one copy.
  overrideModAttrs.name = "slipway-go-modules";

  subPackages = map (command: "cmd/${command}") commands;
  env.CGO_ENABLED = 0;
  ldflags = [
    "-s"
    "-w"
    "-X slipway/internal/cli.Version=${finalAttrs.version}"
  ];

  # The flake's check `unit` runs the tests, once for all the programs.
  doCheck = false;

  nativeBuildInputs = [ installShellFiles ];
  postInstall =
    lib.optionalString (stdenv.buildPlatform.canExecute stdenv.hostPlatform) ''
      for command in ${toString commands}; do
        installShellCompletion --cmd $command \
          --bash <($out/bin/$command completion bash) \
          --fish <($out/bin/$command completion fish) \
          --zsh <($out/bin/$command completion zsh)
      done
    ''
    + lib.optionalString isForOperators ''
      ln -s slipway-fleet $out/bin/kubectl-slipway
    '';

  meta = {
    license = lib.licenses.mit;
    description = "Brings a Kubernetes node up and takes it down in the right order";
    mainProgram = program;
    platforms = lib.platforms.linux ++ lib.optionals isForOperators lib.platforms.darwin;
  };
})
