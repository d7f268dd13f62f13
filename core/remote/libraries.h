/* libcurl and Expat. They are loaded when the first address is opened, because linking them would
 * add milliseconds to every start. A function is called through its table, as in curl.easy_init().
 */
#ifndef CKPTFS_REMOTE_LIBRARIES_H
#define CKPTFS_REMOTE_LIBRARIES_H

#include "core/base/err.h"

#include <curl/curl.h>
#include <expat.h>

/* clang-format off */
#define CURL_FUNCTIONS(F) \
    F(global_init) F(free) F(getdate) F(slist_append) F(slist_free_all) \
    F(easy_init) F(easy_cleanup) F(easy_reset) F(easy_setopt) F(easy_perform) F(easy_getinfo) \
    F(easy_header) F(easy_strerror) F(easy_escape) F(easy_unescape) \
    F(url) F(url_cleanup) F(url_set) F(url_get)
#define EXPAT_FUNCTIONS(F) \
    F(ParserCreate) F(ParserFree) F(SetUserData) F(SetElementHandler) F(SetCharacterDataHandler) \
    F(Parse)
/* clang-format on */

/* NOLINTBEGIN(bugprone-macro-parentheses): a member's name cannot stand in parentheses */
#define CURL_MEMBER(name) __typeof__(curl_##name) *name;
#define EXPAT_MEMBER(name) __typeof__(XML_##name) *name;
/* NOLINTEND(bugprone-macro-parentheses) */

extern struct CurlTable {
    CURL_FUNCTIONS(CURL_MEMBER)
} curl;

extern struct ExpatTable {
    EXPAT_FUNCTIONS(EXPAT_MEMBER)
} expat;

/* Fills `curl`, or says which package to install. */
int curl_load(Err *err);
/* Fills `expat`, or says which package to install. */
int expat_load(Err *err);

#endif
