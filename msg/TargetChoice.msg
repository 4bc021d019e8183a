# Everything besides frames that changes the tracker. Service calls and parameters are not in a bag, so a replay
# reads these: apply each just before the Track that `sequence` names, and run each target on the frame of every
# Track of it that is `updated`. `track` says which target is selected, and `tracks` which others there are.

uint8 START=0      # a new target, in place of the selected one and of any other on that object
uint8 STOP=1       # no target from here on
uint8 SETTINGS=2   # the same targets, with other settings
uint8 ADD=3        # a new target beside the others
uint8 RESUME=4     # the target is in this box
uint8 SELECT=5
uint8 DROP=6

std_msgs/Header header               # with a box, that of its frame. Otherwise the last handled frame's
uint8 action
uint32 target_id                     # the one that is meant. SETTINGS: the selected one. STOP: 0
uint64 sequence                      # of the first Track that follows. With a box, that follows the catch-up

float64 x                            # START, ADD and RESUME: the box (a click's, once found), pixels from the
float64 y                            # top-left corner. Otherwise NaN
float64 width
float64 height
builtin_interfaces/Time[] catch_up   # with a box: the stamps of the frames then tracked, in order, with no Track

string[] setting_names               # all the settings in force
float64[] setting_values
bool plain                           # the paper's short-term procedure only
string model                         # the model's fingerprint
string engine
