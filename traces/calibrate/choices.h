/* Finds the settings of NCCL that a log does not state, by which of them fit its times best. */
#ifndef RAILYARD_TRACES_CALIBRATE_CHOICES_H
#define RAILYARD_TRACES_CALIBRATE_CHOICES_H

#include "traces/calibrate/calibrate.h"

/* Fits the calibration's platform, and changes no setting that it has been given. */
void choices_search(struct calibration *calibration);

#endif
