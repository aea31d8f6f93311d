// A job is the struct that a kernel in Cython fills in and hands to its loops in C++. Each header in this folder is
// plain C, which both sides include, so one definition lays out a family's jobs and gives the types of its loops.
#pragma once
#include <stdint.h>

// `Element*` points into an array whose dtype only the loop knows. Cython steps through it in bytes, and C++ casts it.
// A TYPED_JOB spares C++ the casts: there it is a template, and `Element` is its parameter.
#ifdef __cplusplus
typedef void Element;
#define TYPED_JOB(Name) template <class Element> struct Name
#else
typedef char Element;
#define TYPED_JOB(Name) \
    typedef struct Name Name; \
    struct Name
#endif
