# Everything besides frames that changes the tracker. Service calls and parameters are not in a bag, so a replay
# reads these: apply each just before the Track that `sequence` names, and run the tracker on the frame of every
# Track that is `updated`.

uint8 START=0      # a new target
uint8 STOP=1       # no target from here on
uint8 SETTINGS=2   # the same target, with other settings

std_msgs/Header header               # START: that of the frame started on. Otherwise the last handled frame's
uint8 action
uint32 target_id                     # in force afterwards; 0 without a target
uint64 sequence                      # of the first Track that follows

float64 x                            # START: the box started from (a click's, once found), pixels from the
float64 y                            # top-left corner. Otherwise NaN
float64 width
float64 height
builtin_interfaces/Time[] catch_up   # START: the stamps of the frames then tracked, in order, with no Track of their own

string[] setting_names               # all the settings in force
float64[] setting_values
bool plain                           # the paper's short-term procedure only
string model                         # the model's fingerprint
string engine
