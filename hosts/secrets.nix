# Gives the files in /var/lib/secrets their owners, and restarts their readers after a renewal.
{ config, lib, ... }:
let
  cfg = config.fleet;
  files = lib.escapeShellArgs (lib.attrNames cfg.secrets);
  own = file: user: ''
    chown ${lib.escapeShellArg user} ${lib.escapeShellArg file}
    chmod ${if lib.hasSuffix ".crt" file then "0644" else "0600"} ${lib.escapeShellArg file}
  '';
in
{
  options.fleet = {
    secrets = lib.mkOption {
      type = lib.types.attrsOf lib.types.str;
      description = "The files that this machine needs in /var/lib/secrets, each with its owner.";
    };

    secretReaders = lib.mkOption {
      type = lib.types.listOf lib.types.str;
      description = "The units to restart when a deploy finds that a secret has changed.";
    };
  };

  config.systemd.services.fleet-secrets = {
    description = "Owners and readers of the fleet's secrets";
    # It does not remain active, so every deploy runs it, even one that changes no unit.
    wantedBy = [ "multi-user.target" ];
    startLimitIntervalSec = 0;
    serviceConfig.Type = "oneshot";
    script = ''
      for file in ${files}; do
        if [[ ! -s /var/lib/secrets/$file ]]; then
          echo "/var/lib/secrets/$file is missing or empty:" \
            "run make-secrets, copy secrets/${config.networking.hostName}/* there, and deploy" >&2
          exit 1
        fi
      done

      cd /var/lib/secrets
      chmod 0755 .
      ${lib.concatStrings (lib.mapAttrsToList own cfg.secrets)}
      seen=/run/fleet-secrets.sha256
      sha256sum ${files} >$seen.new
      if [[ -e $seen && $(<$seen) != "$(<$seen.new)" ]]; then
        echo "The secrets have changed: restarting their readers"
        systemctl try-restart --no-block ${lib.escapeShellArgs cfg.secretReaders}
      fi
      mv $seen.new $seen
    '';
  };
}
