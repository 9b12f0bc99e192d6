/* A worker's last words when it crashes, and its whereabouts when the master finds it stalled. */
#pragma once

void report_start(void);
