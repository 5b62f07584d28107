#pragma once

#include <cstddef>

#include "mantissa/core/vendor_library.h"

// The part of GraphicsMagick's Wand interface that we call. Its headers are packaged with those of thirty
// other libraries, so these declarations spare a build all of them. The library is loaded on first use.

#define MANTISSA_MAGICK(function) MANTISSA_FIND(graphics_magick, function)

namespace mantissa::data::magick {

inline constexpr detail::VendorLibrary graphics_magick{
    "libGraphicsMagickWand-Q16.so.2", "libGraphicsMagickWand.so.2",
    "reading and resizing images needs GraphicsMagick, so install libgraphicsmagick-q16-3"};

inline constexpr unsigned leave_signals_alone = 1;
inline constexpr int thread_limit = 6, width_limit = 7, height_limit = 8;
inline constexpr int as_16_bits = 1;
inline constexpr int rgb_colours = 1;
inline constexpr int least_error = 400;  ///< A lower severity is a warning.

struct Wand;

// NOLINTBEGIN(readability-identifier-naming)
unsigned InitializeMagickEx(const char* program, unsigned options, void* error);
unsigned MagickSetResourceLimit(int resource, unsigned long limit);
Wand* NewMagickWand();
unsigned DestroyMagickWand(Wand*);
unsigned MagickRelinquishMemory(void*);
char* MagickGetException(const Wand*, int* severity);

unsigned MagickSetFilename(Wand*, const char* name);
unsigned MagickSetSize(Wand*, unsigned long width, unsigned long height);
unsigned MagickPingImage(Wand*, const char* name);
unsigned MagickReadImageBlob(Wand*, const void* bytes, size_t length);

unsigned long MagickGetImageWidth(Wand*);
unsigned long MagickGetImageHeight(Wand*);
unsigned long MagickGetImageDepth(Wand*);
unsigned MagickGetImageMatte(Wand*);
int MagickGetImageColorspace(Wand*);
int MagickGetImageOrientation(Wand*);
char* MagickGetImageAttribute(Wand*, const char* name);
unsigned MagickGetImagePixels(Wand*, long x, long y, unsigned long width, unsigned long height,
                              const char* channels, int storage, void* pixels);

unsigned MagickSetImagePixels(Wand*, long x, long y, unsigned long width, unsigned long height,
                              const char* channels, int storage, void* pixels);
unsigned MagickSetImageProfile(Wand*, const char* name, const void* bytes, unsigned long length);
unsigned MagickSetImageMatte(Wand*, unsigned has_alpha);
unsigned MagickSetImageColorspace(Wand*, int colours);
unsigned MagickAutoOrientImage(Wand*, int orientation);
unsigned MagickScaleImage(Wand*, unsigned long width, unsigned long height);
// NOLINTEND(readability-identifier-naming)

}  // namespace mantissa::data::magick
