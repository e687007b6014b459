/* The files of the page, built into the program. */
#include "daemon/http/answer.h"

#define ASSET(name, file)                                                                     \
    __asm__(".pushsection .rodata\n" #name "_text: .incbin \"" PAGE_DIRECTORY "/" file "\"\n" \
            ".byte 0\n.popsection");                                                          \
    extern const char name##_text[] __attribute__((visibility("hidden")));                    \
    bool answer_##name(struct answer *answer)                                                 \
    {                                                                                         \
        buffer_append(&answer->body, name##_text, strlen(name##_text));                       \
        return true;                                                                          \
    }

ASSET(page, "index.html")
ASSET(style, "page.css")
ASSET(script, "page.js")
ASSET(charts, "charts.js")
ASSET(icon, "icon.svg")
