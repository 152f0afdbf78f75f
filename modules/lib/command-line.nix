# Reads the flags of a program that another module starts.
{ lib }:
rec {
  # The words of a command, or of a list of its parts, without their quotes.
  words =
    command:
    lib.filter (word: lib.isString word && word != "") (
      builtins.split "[[:space:]]+" (
        lib.replaceStrings [ "\"" "'" "\\\n" ] [ "" "" " " ] (
          builtins.unsafeDiscardStringContext (toString command)
        )
      )
    );

  # All that a service's command may be made of, in one text.
  ofService =
    service:
    toString (
      lib.attrValues (removeAttrs (service.environment or { }) [ "PATH" ])
      ++ map (setting: lib.replaceStrings [ "=--" ] [ " --" ] (toString setting)) (
        lib.toList (service.serviceConfig.Environment or [ ])
      )
      ++ [
        (service.serviceConfig.EnvironmentFile or "")
        (service.serviceConfig.ExecStart or "")
        (service.script or "")
      ]
    );

  # The last value of a flag with one of these names, or null. A switch has the value "true".
  flag =
    names: command:
    let
      all = words command;
      valueAt =
        index: word:
        let
          parts = builtins.match "--?([^=]+)(=(.*))?" word;
          next = lib.elemAt (all ++ [ "-" ]) (index + 1);
        in
        if parts == null || !lib.elem (lib.head parts) (lib.toList names) then
          null
        else if lib.last parts != null then
          lib.last parts
        else if lib.hasPrefix "-" next then
          "true"
        else
          next;
    in
    lib.last ([ null ] ++ lib.remove null (lib.imap0 valueAt all));
}
