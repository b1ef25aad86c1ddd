#ifndef GPUFERRY_EXPORT_H
#define GPUFERRY_EXPORT_H

/* Marks the symbols that the shared library exports; all others are hidden. */
#define GPUFERRY_API __attribute__((visibility("default")))

#endif
