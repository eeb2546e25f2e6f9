// SPDX-License-Identifier: MIT OR Apache-2.0
/* The functions that the compiler may call by itself. A library's own take their place. */
#include <underpass/safe.h>

__attribute__((weak)) void *memcpy(void *to, const void *from, size_t size)
{
	void *next = to;

	__asm__ volatile("rep movsb" : "+D"(next), "+S"(from), "+c"(size) : : "memory");
	return to;
}

__attribute__((weak)) void *memset(void *to, int byte, size_t size)
{
	void *next = to;

	__asm__ volatile("rep stosb" : "+D"(next), "+c"(size) : "a"(byte) : "memory");
	return to;
}

__attribute__((weak)) void *memmove(void *to, const void *from, size_t size)
{
	if ((uintptr_t)to - (uintptr_t)from >= size)
		return memcpy(to, from, size);
	/* Volatile, or the compiler could turn the loop into a call to this function. */
	while (size--)
		((volatile char *)to)[size] = ((const char *)from)[size];
	return to;
}

__attribute__((weak)) int memcmp(const void *one, const void *other, size_t size)
{
	const unsigned char *left = one, *right = other;

	for (size_t i = 0; i < size; i++)
		if (left[i] != right[i])
			return left[i] - right[i];
	return 0;
}

int __popcountdi2(uint64_t word);

__attribute__((weak)) int __popcountdi2(uint64_t word)
{
	word -= word >> 1 & 0x5555555555555555;
	word = (word & 0x3333333333333333) + (word >> 2 & 0x3333333333333333);
	/* Volatile, or the compiler could recognise the count and call this function. */
	volatile uint64_t bytes = (word + (word >> 4)) & 0x0f0f0f0f0f0f0f0f;

	return bytes * 0x0101010101010101 >> 56;
}
