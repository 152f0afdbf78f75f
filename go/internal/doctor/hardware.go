package doctor

import (
	"context"
	"errors"
	"io/fs"

	"slipway/internal/hardware"
)

func (e *exam) checkHardware(ctx context.Context) {
	differences, err := hardware.Compare(ctx, hardware.ConfigPath, e.StateDir)
	if errors.Is(err, fs.ErrNotExist) {
		e.skip("none is declared")
	} else if err != nil {
		e.fault("repair "+hardware.ConfigPath, "%v", err)
	}
	for _, difference := range differences {
		if difference.Kind == hardware.Pending {
			e.warn(difference.Remedy, "%s", difference.Problem)
		} else {
			e.fault(difference.Remedy, "%s", difference.Problem)
		}
	}
}
