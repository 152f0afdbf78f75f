# k3s or RKE2 as this machine runs it, or null. They share one module, and one way to take settings.
{ config, lib }:
let
  inherit (import ./command-line.nix { inherit lib; }) flag;

  name = lib.findFirst (name: config.services.${name}.enable) null [
    "k3s"
    "rke2"
  ];
  cfg = config.services.${name};
  service = if name == "k3s" then "k3s" else "rke2-${cfg.role}";
  variable = key: lib.toUpper "${name}_${lib.replaceStrings [ "-" ] [ "_" ] key}";
  environment = config.systemd.services.${service}.environment;
  firstOf = lib.findFirst (value: value != null) null;

  chosenFile = firstOf [
    (environment.${variable "config-file"} or null)
    (flag [ "config" "c" ] cfg.extraFlags)
    cfg.configPath
  ];
  mainFile = lib.defaultTo "/etc/rancher/${name}/config.yaml" chosenFile;

  isSource = file: lib.any (part: part.path or false) (lib.attrValues (builtins.getContext file));

  # A file's text, or null where only a build or the machine would have it.
  textOf =
    file:
    if lib.isDerivation file then
      file.text or (if file ? value then builtins.toJSON file.value else null)
    else if lib.isPath file || isSource file then
      builtins.readFile file
    else
      null;

  # What the configuration puts on the machine, each with its text if that can be seen.
  placed =
    map (entry: {
      path = "/etc/${entry.target}";
      text = if entry.text != null then entry.text else textOf entry.source;
    }) (lib.filter (entry: entry.enable) (lib.attrValues config.environment.etc))
    ++ lib.mapAttrsToList (_: template: {
      inherit (template) path;
      text = template.content;
    }) (config.sops.templates or { })
    ++ map (secret: {
      inherit (secret) path;
      text = null;
    }) (lib.attrValues (config.sops.secrets or { }) ++ lib.attrValues (config.age.secrets or { }));
  placedAt = matches: lib.sortOn (file: file.path) (lib.filter (file: matches file.path) placed);

  main = placedAt (path: path == toString mainFile);
  files =
    (
      if main != [ ] || chosenFile == null then
        main
      else
        lib.singleton {
          path = toString mainFile;
          text = textOf mainFile;
        }
    )
    ++ placedAt (path: dirOf path == "${toString mainFile}.d");
  texts = lib.catAttrs "text" files;

  # Puts the items of a YAML list on their key's line.
  joinLists = lib.foldl' (
    lines: line:
    let
      item = builtins.match " *- +[\"']?([^\"'[:space:]]+).*" line;
      before = lib.trim (lib.head (lib.splitString " #" (lib.last lines)));
      separator = if lib.hasSuffix ":" before then " " else ",";
    in
    if item == null then
      lines ++ lib.optional (!lib.hasPrefix "#" (lib.trim line)) line
    else
      lib.init lines ++ [ (before + separator + lib.head item) ]
  ) [ "" ];

  # The files are flat maps, in YAML or JSON, and the last value counts. A list is read as its items
  # with commas between, as the flag would have them.
  inFiles =
    key:
    let
      byteOrderMark = builtins.fromJSON ''"\ufeff"'';
      linesOf = text: joinLists (lib.splitString "\n" (lib.removePrefix byteOrderMark text));
      lines = lib.concatMap linesOf (lib.remove null texts);
      value = "(\"[^\"]*\"|'[^']*'|[[][^]]*]|[^}[:space:]]+)";
      entry = "([^#]*[{,])? *[\"']?${key}[\"']? *: *${value}.*";
      # In JSON, an unquoted value runs on into the next key.
      plain =
        text:
        lib.removeSuffix "," (
          lib.replaceStrings marks (map (_: "") marks) (
            if lib.hasPrefix "[" text then text else lib.head (lib.splitString ",\"" text)
          )
        );
      marks = lib.stringToCharacters "\"'[] ";
    in
    lib.mapNullable (parts: plain (lib.last parts)) (
      lib.last ([ null ] ++ lib.remove null (map (builtins.match entry) lines))
    );

  shortNames.data-dir = [ "d" ];
in
if name == null then
  null
else
  rec {
    inherit
      cfg
      name
      service
      variable
      ;

    # A setting by its flag's name, from wherever it is given, or null.
    setting =
      key:
      firstOf [
        (flag ([ key ] ++ shortNames.${key} or [ ]) cfg.extraFlags)
        (if key == "node-name" then cfg.nodeName else null)
        (inFiles key)
        (environment.${variable key} or null)
      ];
    isOn = key: setting key == "true";

    # A configuration file that `setting` cannot see into, or null.
    unreadFile = (lib.findFirst (file: file.text == null) { } files).path or null;
  }
