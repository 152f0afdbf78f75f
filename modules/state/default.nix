# Keeps /var/lib/slipway on a machine whose root is wiped at each boot.
{
  config,
  lib,
  utils,
  ...
}:
let
  slipway = config.services.slipway;
  confinement = import ../lib/confinement.nix { inherit lib; };
  fileSystems = import ../lib/file-systems.nix { inherit config lib; };

  # A unit file would take these characters for its own.
  folderType = lib.types.strMatching "/[^[:space:]%\"'\\]+" // {
    description = "absolute path without spaces, quotes or percent signs";
  };

  stateDir = "/var/lib/slipway";
  mountUnit = "${utils.escapeSystemdPath stateDir}.mount";
  keptDir = lib.removeSuffix "/" slipway.persistentStorage + stateDir;

  # Those of the modules impermanence and preservation. We cannot add to their lists, whose names
  # would then depend on themselves.
  locations =
    lib.filter (location: location.enable or true) (
      lib.attrValues (config.environment.persistence or { })
    )
    ++ lib.optionals (config.preservation.enable or false) (
      lib.attrValues config.preservation.preserveAt
    );
  foldersOf =
    location: map (entry: "/" + lib.removePrefix "/" entry.directory) location.directories;
  keeps = location: path: lib.any (folder: fileSystems.isWithin folder path) (foldersOf location);

  # Some keep only home directories or caches.
  ofTheSystem = lib.filter (
    location:
    lib.any (path: builtins.match "/?(etc|var)(/.*)?" path != null) (
      foldersOf location ++ lib.catAttrs "file" location.files
    )
  ) locations;
  likeliest =
    lib.concatMap (path: lib.filter (location: keeps location path) locations) [
      "/var/lib/kubelet"
      "/var/lib/rancher"
      "/var/lib/nixos"
    ]
    ++ lib.optionals (lib.length ofTheSystem == 1) ofTheSystem;
  likeliestPaths = lib.filter folderType.check (
    map (location: toString location.persistentStoragePath) likeliest
  );

  initrdScripts = toString (
    [
      config.boot.initrd.postDeviceCommands
      config.boot.initrd.postResumeCommands
    ]
    ++ lib.concatMap (service: [
      service.script
      (service.serviceConfig.ExecStart.text or service.serviceConfig.ExecStart or "")
    ]) (lib.attrValues config.boot.initrd.systemd.services)
  );
  rollsBackRoot =
    lib.hasInfix "zfs rollback" initrdScripts
    || lib.hasInfix "btrfs subvolume" initrdScripts
    || lib.any (name: builtins.match ".*(rollback|wipe|erase).*" name != null) (
      lib.attrNames config.boot.initrd.systemd.services
    );

  holder = fileSystems.holding stateDir;
  isInMemory = lib.elem (holder.fsType or null) [
    "ramfs"
    "tmpfs"
  ];
  isOnRoot = holder.mountPoint or "/" == "/";
  isKept =
    lib.any (location: keeps location stateDir) locations
    || (holder.mountPoint or null == stateDir && !isInMemory);
  isWiped = !isKept && (isInMemory || (isOnRoot && ofTheSystem != [ ]));

  mounts = slipway.persistentStorage != null && !isKept;
  seemsWiped = isWiped || (!isKept && isOnRoot && rollsBackRoot);
in
{
  options.services.slipway.persistentStorage = lib.mkOption {
    type = lib.types.nullOr folderType;
    default = if isWiped then lib.head (likeliestPaths ++ [ null ]) else null;
    defaultText = lib.literalMD "where impermanence or preservation keeps the system's state";
    example = "/persist";
    description = ''
      A folder that outlasts the boot, on a machine whose root does not. `${stateDir}` is then
      mounted from below it, unless that is kept already.
    '';
  };

  config = lib.mkIf (slipway.scuttle.enable || slipway.hardware.enable) {
    systemd.mounts = lib.optional mounts {
      description = "Slipway's state";
      what = keptDir;
      where = stateDir;
      type = "none";
      options = "bind";
      wantedBy = [ "local-fs.target" ];
    };

    systemd.services.slipway-keep-state = lib.mkIf mounts {
      description = "Copy of Slipway's state to persistent storage";
      wantedBy = [ mountUnit ];
      before = [ mountUnit ];
      after = [ "systemd-remount-fs.service" ];
      restartIfChanged = false;
      unitConfig = {
        ConditionPathExists = "!${keptDir}";
        DefaultDependencies = false;
        RequiresMountsFor = [
          (dirOf keptDir)
          (dirOf stateDir)
        ];
      };
      serviceConfig = confinement.offline // {
        Type = "oneshot";
        # The folders that it writes to need not exist yet.
        ProtectSystem = "full";
      };
      script = ''
        kept=${lib.escapeShellArg keptDir}
        mkdir -p ${stateDir} "$(dirname "$kept")"
        rm -rf "$kept.new"
        cp -aT ${stateDir} "$kept.new"
        sync -f "$kept.new"
        mv -T "$kept.new" "$kept"
      '';
    };

    # It watches the folder that it found at its start.
    systemd.services.scuttle = lib.mkIf (mounts && slipway.scuttle.enable) {
      restartTriggers = [ keptDir ];
    };

    warnings = lib.optional (seemsWiped && slipway.persistentStorage == null) ''
      Each boot seems to wipe ${stateDir}, and with it `slipway leave`, the undo of hooks, the
      system to roll back to, and the proof that the Node was deleted. Set
      services.slipway.persistentStorage to a folder that outlasts the boot.
    '';
  };
}
