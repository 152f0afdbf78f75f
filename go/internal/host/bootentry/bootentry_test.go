package bootentry

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const grubMenu = `if [ "${next_entry}" ]; then
  set default="${next_entry}"
else
  set default=0
fi
menuentry "NixOS" --class nixos {
search --set=drive1 --fs-uuid 1
  linux ($drive1)/kernels/bzImage init=/new iommu=pt
}
submenu "NixOS - All configurations" {
menuentry "NixOS - Configuration 1" {
  linux ($drive1)/kernels/bzImage init=/old
}
}
`

func TestTheNextEntryIsTheOneThatTheLoaderWillChoose(t *testing.T) {
	const conf, oneShot = "boot/loader/loader.conf", "sys/firmware/efi/efivars/LoaderEntryOneShot-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f"
	type files = map[string]string
	saved := strings.Replace(grubMenu, "default=0", `default="${saved_entry}"`, 1)
	for _, c := range []struct {
		name, kind string
		files      files
		want       string
		refusal    string
	}{
		{"default", SystemdBoot, files{conf: "timeout 5\ndefault nixos-b.conf\n"}, "init=/new iommu=pt", ""},
		{"saved on Windows", SystemdBoot, files{conf: "\ufeffdefault\tnixos-b \r\n#default nixos-a.conf\r\n"}, "init=/new iommu=pt", ""},
		{"a pattern", SystemdBoot, files{conf: "default nixos-[ab]*"}, "init=/old|init=/new iommu=pt", ""},
		{"preferred", SystemdBoot, files{conf: "preferred nixos-b.conf\ndefault nixos-*"}, "init=/new iommu=pt", ""},
		{"preferred, out of tries", SystemdBoot, files{conf: "preferred nixos-c.conf\ndefault nixos-a.conf"}, "init=/old", ""},
		{"one shot", SystemdBoot, files{conf: "default nixos-b.conf", oneShot: "\x07\x00\x00\x00*\x00a\x00\x00\x00"}, "init=/old", ""},
		{"a lost entry", SystemdBoot, files{conf: "default windows"}, "", `will start "windows"`},
		{"not installed", SystemdBoot, nil, "", "loader.conf"},
		{"GRUB", GRUB, files{"boot/grub/grub.cfg": grubMenu, "boot/grub/grubenv": "next_entry=\n####"}, "init=/new iommu=pt", ""},
		{"grub-reboot", GRUB, files{"boot/grub/grub.cfg": grubMenu, "boot/grub/grubenv": "next_entry=1>0\n"}, "", "not its first entry"},
		{"saved first", GRUB, files{"boot/grub/grub.cfg": saved, "boot/grub/grubenv": "saved_entry=NixOS\n"}, "init=/new iommu=pt", ""},
		{"saved other", GRUB, files{"boot/grub/grub.cfg": saved, "boot/grub/grubenv": "saved_entry=Rescue\n"}, "", "Rescue"},
		{"an empty menu", GRUB, files{"boot/grub/grub.cfg": ""}, "", "no entry"},
		{"the profile", Profile, files{"boot/kernel-params": "iommu=pt"}, "init=/boot/init iommu=pt", ""},
		{"no loader", "", nil, "", "no boot loader"},
	} {
		t.Run(c.name, func(t *testing.T) {
			root := t.TempDir()
			for _, set := range []files{c.files, {
				"boot/loader/entries/nixos-a.conf":     "title NixOS\noptions init=/old\n",
				"boot/loader/entries/nixos-b+2-1.conf": "options init=/new\n# options quiet\noptions iommu=pt\n",
				"boot/loader/entries/nixos-c+0-3.conf": "options init=/bad\n",
			}} {
				for name, text := range set {
					require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o755))
					require.NoError(t, os.WriteFile(filepath.Join(root, name), []byte(text), 0o644))
				}
			}
			lines, err := Loader{Kind: c.kind, Path: "/boot"}.Next(root)
			if c.refusal != "" {
				require.ErrorContains(t, err, c.refusal)
				return
			}
			require.NoError(t, err)
			require.Equal(t, c.want, strings.ReplaceAll(strings.Join(lines, "|"), root, ""))
		})
	}
}
