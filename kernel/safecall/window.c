// SPDX-License-Identifier: GPL-2.0
/*
 * The window's page tables, on a CPU with JMPS.
 *
 * One table of 1 GiB entries covers the top 512 GiB for every process, and with
 * isolation there is a second for user mode. A domain is one entry, set in both,
 * so safe code needs no switch of page tables.
 */
#include <linux/mm.h>
#include <linux/mutex.h>
#include <asm/tlbflush.h>

#include "../core/private.h"
#include "safecall.h"

#define TABLE_FLAGS	(_PAGE_PRESENT | _PAGE_RW | _PAGE_ACCESSED | _PAGE_DIRTY)
/* Global, so that one flush reaches it under every address-space id. */
#define SAFE_FLAGS	(_PAGE_PRESENT | _PAGE_ACCESSED | _PAGE_GLOBAL | BIT(SAFE_PTE_SAFE_BIT))

static_assert(PUD_SHIFT - SAFE_DOMAIN_SHIFT == 0);
static_assert(IS_ALIGNED(UP_SAFE_WINDOW, P4D_SIZE));

static u64 *kernel_domains, *user_domains;
static DEFINE_MUTEX(lock);

static u64 *table_at(u64 entry)
{
	return __va(entry & PTE_PFN_MASK);
}

static u64 *__init domains_of(pgd_t *top)
{
	pgd_t *pgd = pgd_offset_pgd(top, UP_SAFE_WINDOW);
	p4d_t *p4d = pgd_none(*pgd) ? NULL : p4d_offset(pgd, UP_SAFE_WINDOW);
	u64 *domains = p4d && !p4d_none(*p4d) ? (u64 *)pud_offset(p4d, UP_SAFE_WINDOW) : NULL;

	if (!domains || memchr_inv(domains, 0, (SAFE_DOMAINS + 1) * sizeof(*domains)))
		return NULL;
	return domains;
}

int __init up_safe_window_init(void)
{
	pgd_t *top = current->active_mm->pgd;

	kernel_domains = domains_of(top);
	/* The user's copy is the next page. */
	user_domains = boot_cpu_has(X86_FEATURE_PTI) ? domains_of(top + PTRS_PER_PGD) :
						       kernel_domains;
	if (kernel_domains && user_domains)
		return 0;
	pr_err("this kernel uses the addresses that safe functions need\n");
	return -ENODEV;
}

/* The table that @entry leads to, made if need be. */
static u64 *descend(u64 *entry)
{
	if (!*entry) {
		unsigned long table = get_zeroed_page(GFP_KERNEL);

		if (!table)
			return NULL;
		/* Pairs with the page walker, which must find the table empty. */
		smp_store_release(entry, __pa(table) | TABLE_FLAGS);
	}
	return table_at(*entry);
}

static u64 *leaf(unsigned long address)
{
	u64 *table = descend(&kernel_domains[pud_index(address)]);

	lockdep_assert_held(&lock);
	if (!table)
		return NULL;
	WRITE_ONCE(user_domains[pud_index(address)], kernel_domains[pud_index(address)]);
	table = descend(&table[pmd_index(address)]);
	return table ? &table[pte_index(address)] : NULL;
}

int up_safe_window_map(unsigned long address, struct page *page, enum up_safe_rights rights,
		       unsigned int ring)
{
	const u64 flags[] = {
		[UP_SAFE_CONSTANT] = _PAGE_NX,
		[UP_SAFE_DATA] = _PAGE_NX | _PAGE_RW | _PAGE_DIRTY,
		[UP_SAFE_CODE] = 0,
		[UP_SAFE_ENTRY] = BIT(SAFE_PTE_ENTRY_BIT) | (u64)ring << SAFE_PTE_RING_SHIFT,
	};
	u64 *entry;

	mutex_lock(&lock);
	entry = leaf(address);
	if (entry)
		WRITE_ONCE(*entry, PFN_PHYS(page_to_pfn(page)) | SAFE_FLAGS | flags[rights]);
	mutex_unlock(&lock);
	return entry ? 0 : -ENOMEM;
}

/* Makes the tables for a range, so that mapping it cannot fail. */
int up_safe_window_reserve(unsigned long address, size_t size)
{
	mutex_lock(&lock);
	for (; size && leaf(address); size -= PAGE_SIZE)
		address += PAGE_SIZE;
	mutex_unlock(&lock);
	return size ? -ENOMEM : 0;
}

static void flush_here(void *unused)
{
	up_private(__flush_tlb_all)();
}

/* The range must be mapped or reserved. */
void up_safe_window_unmap(unsigned long address, size_t size)
{
	mutex_lock(&lock);
	for (; size; address += PAGE_SIZE, size -= PAGE_SIZE)
		WRITE_ONCE(*leaf(address), 0);
	mutex_unlock(&lock);
	on_each_cpu(flush_here, NULL, true);
}

/* Empties the domain that holds @address, and frees its tables. */
void up_safe_window_clear(unsigned long address)
{
	unsigned int i;
	u64 entry;

	mutex_lock(&lock);
	entry = xchg(&kernel_domains[pud_index(address)], 0);
	WRITE_ONCE(user_domains[pud_index(address)], 0);
	mutex_unlock(&lock);
	if (!entry)
		return;
	on_each_cpu(flush_here, NULL, true);
	for (i = 0; i < PTRS_PER_PMD; i++)
		if (table_at(entry)[i])
			free_page((unsigned long)table_at(table_at(entry)[i]));
	free_page((unsigned long)table_at(entry));
}
