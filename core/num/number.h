/* Elements as numbers: decoding, rounding, and text. No function here takes a packed dtype, and
 * none needs its elements aligned. */
#ifndef CKPTFS_NUMBER_H
#define CKPTFS_NUMBER_H

#include "core/num/dtype.h"

/* Room for any element as text, and a NUL. */
enum { NUMBER_TEXT = 64 };

/* Decodes `n` numbers of a dtype that is not complex. Only 64-bit integers can lose precision. */
void number_decode(DType dtype, const void *from, double *to, size_t n);
/* Like number_decode(), but also takes complex elements, and gives their magnitudes. `to` must have
 * room for `2 * n` numbers. */
void number_decode_sizes(DType dtype, const void *from, double *to, size_t n);
/* One number, without loss. */
long double number_exact(DType dtype, const void *from);
/* Stores one number, rounded to nearest even. False if the dtype cannot hold it: a fraction or an
 * overflow for an integer, a finite value beyond the largest for a float. */
bool number_encode(DType dtype, long double value, void *to);
/* Like number_encode(), for a floating dtype only. */
bool real_encode(DType dtype, double value, void *to);

/* The shortest text that reads back as the same value of a floating dtype. Returns its length. */
size_t real_print(char text[NUMBER_TEXT], DType dtype, double value);
/* Prints an element, such as 1, -0.5, nan or 1+2j. Returns the length. */
size_t number_print(char text[NUMBER_TEXT], DType dtype, const void *element);
/* The length of the longest text that number_print() gives for a dtype. */
size_t number_widest(DType dtype);
int number_parse(Str text, DType dtype, void *element, Err *err);

#endif
