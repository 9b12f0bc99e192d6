/* Reads the run path out of an ELF image, trusting none of its offsets. */
#include "master/supervise/runpath.h"

#include "shared/base/must.h"

#include <link.h>
#include <stdlib.h>
#include <string.h>

typedef ElfW(Ehdr) elf_header;
typedef ElfW(Phdr) elf_segment;
typedef ElfW(Dyn) elf_dynamic;

static bool image_holds(ferry_str image, size_t offset, size_t size) {
    return offset <= image.len && size <= image.len - offset;
}

static bool image_read(ferry_str image, size_t offset, void *into, size_t size) {
    return image_holds(image, offset, size) && memcpy(into, image.ptr + offset, size);
}

static bool segment_read(ferry_str image, const elf_header *h, size_t index, elf_segment *s) {
    return image_read(image, h->e_phoff + index * sizeof *s, s, sizeof *s) &&
           image_holds(image, s->p_offset, s->p_filesz);
}

/* The terminated string at a virtual address, or NULL. */
static const char *string_at(ferry_str image, const elf_header *h, size_t address) {
    elf_segment s;
    for (size_t i = 0; i < h->e_phnum && segment_read(image, h, i, &s); i++) {
        size_t into = address - s.p_vaddr;
        if (s.p_type != PT_LOAD || into >= s.p_filesz) continue;
        const char *text = image.ptr + s.p_offset + into;
        return memchr(text, 0, s.p_filesz - into) ? text : NULL;
    }
    return NULL;
}

static const char *runpath_find(ferry_str image, const elf_header *h, const elf_segment *dynamic) {
    size_t strings = 0, runpath = 0;
    elf_dynamic d;
    for (size_t at = 0; at + sizeof d <= dynamic->p_filesz; at += sizeof d) {
        if (!image_read(image, dynamic->p_offset + at, &d, sizeof d) || d.d_tag == DT_NULL) break;
        if (d.d_tag == DT_STRTAB) strings = d.d_un.d_ptr;
        if (d.d_tag == DT_RUNPATH || (d.d_tag == DT_RPATH && !runpath)) runpath = d.d_un.d_val;
    }
    return runpath ? string_at(image, h, strings + runpath) : NULL;
}

static void runpath_expand(const char *runpath, const char *path, char **folders) {
    static const char *const spellings[] = {"$ORIGIN", "${ORIGIN}"};
    int origin_length = (int)(strrchr(path, '/') - path);
    for (const char *at = runpath, *end; *at; at = end + (*end != 0)) {
        end = strchrnul(at, ':');
        for (size_t i = 0; i < COUNT_OF(spellings); i++) {
            const char *rest = at + strlen(spellings[i]);
            if (strncmp(at, spellings[i], strlen(spellings[i])) != 0) continue;
            char *longer = must_format("%s%s%.*s%.*s", *folders, **folders ? ":" : "",
                                       origin_length, path, (int)(end - rest), rest);
            free(*folders);
            *folders = longer;
        }
    }
}

int runpath_collect(ferry_str image, const char *path, char **folders) {
    elf_header h;
    if (!image_read(image, 0, &h, sizeof h) || memcmp(h.e_ident, ELFMAG, SELFMAG) != 0 ||
        h.e_type != ET_DYN || h.e_phentsize != sizeof(elf_segment) ||
        !image_holds(image, h.e_shoff, (size_t)h.e_shnum * h.e_shentsize))
        return FERRY_EINVAL;
    for (size_t i = 0; i < h.e_phnum; i++) {
        elf_segment s;
        if (!segment_read(image, &h, i, &s)) return FERRY_EINVAL;
        const char *runpath = s.p_type == PT_DYNAMIC ? runpath_find(image, &h, &s) : NULL;
        if (runpath) runpath_expand(runpath, path, folders);
    }
    return 0;
}
