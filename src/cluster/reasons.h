/* Why a view is proposed, in words. They travel with it, so every node logs the same. */
#pragma once

#include "cluster/views.h"

void reasons_explain(const struct views *v, struct proposal *p);
