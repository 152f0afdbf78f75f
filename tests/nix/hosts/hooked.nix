# Has hooks that tell the journal, and an uncordon check that passes when a scenario says so.
let
  told = name: {
    run = ''logger -t lab "ran ${name} for $SLIPWAY_TRIGGER on $SLIPWAY_NODE"'';
    undo = "logger -t lab 'undid ${name}'";
    timeout = 30;
  };
in
{
  services.slipway.reboot.enable = true;
  services.slipway.scuttle = {
    hooks = {
      "1-first" = told "first";
      "2-second" = told "second";
      "3-third" = told "third" // {
        when = "afterDrain";
      };
      # It has what systemd, JSON or YAML might take for their own, and writes where no sandbox can.
      "4-text" = {
        when = "afterDrain";
        run = ''
          cat >> /var/lib/hook-text <<'END'
          100% %n %% $HOME ''${HOME} $$ "a" 'b' \n \\ ; # é: <&> \
          END
        '';
      };
    };
    uncordonChecks = [
      ''
        test -e /run/healthy && exit
        state=DEGRADED; echo "pool is 100% ''${state}"; exit 1
      ''
    ];
  };
}
