/* Performs each "verb path [text]" among its arguments, and prints the result or the error number. */
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static char text[4096];
static int kept = -1;

static int show(int fd)
{
    memset(text, 0, sizeof text);
    return fd < 0 || read(fd, text, 64) < 0 ? -1 : 0;
}

static int perform(const char *verb, const char *path, const char *other)
{
    strcpy(text, "ok");
    if (!strcmp(verb, "read"))
        return show(open(path, O_RDONLY));
    if (!strcmp(verb, "write")) {
        int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644);
        return fd < 0 || write(fd, other, strlen(other)) < 0 ? -1 : close(fd);
    }
    if (!strcmp(verb, "list")) {
        DIR *folder = opendir(path);
        text[0] = 0;
        for (struct dirent *entry; folder && (entry = readdir(folder));)
            if (entry->d_name[0] != '.')
                strcat(strcat(text, entry->d_name), ",");
        return folder ? 0 : -1;
    }
    if (!strcmp(verb, "keep")) return kept = open(path, O_RDONLY);
    if (!strcmp(verb, "kept")) return show(kept);
    if (!strcmp(verb, "grow")) return truncate(path, 2000000000);
    if (!strcmp(verb, "mkdir")) return mkdir(path, 0755);
    if (!strcmp(verb, "chdir")) return chdir(path);
    if (!strcmp(verb, "remove")) return remove(path);
    if (!strcmp(verb, "rename")) return rename(path, other);
    if (!strcmp(verb, "symlink")) return symlink(path, other);
    return link(path, other);
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        const char *verb = strtok(argv[i], " "), *path = strtok(NULL, " "), *other = strtok(NULL, " ");
        if (perform(verb, path, other) < 0)
            printf("%d\n", errno);
        else
            puts(text);
    }
}
