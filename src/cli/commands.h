/* The subcommands, one file each. */
#pragma once
