#include "driver/Commands.h"
int krn::runRepl(Session &) { return 2; }
