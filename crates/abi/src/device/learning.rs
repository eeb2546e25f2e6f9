//! The requests of `bypass_learning.h`.

use nix::errno::Errno;

use super::{Device, Error, Install, with_reason};
use crate::sys::*;

/// How a trace fits in with the others of its site.
#[derive(Clone, Copy, Default)]
pub struct Linkage<'a> {
    pub key: up_key,
    /// One for each point, or none at all.
    pub links: &'a [u32],
    /// An image to share in place of the trace's code and points, or 0.
    pub image: u64,
    pub id: u32,
    pub ask_at: u32,
    /// The addresses of the pages of its generated code.
    pub pages: &'a [u64],
}

impl Device {
    pub fn pace(&self, pace: up_pace) -> Result<(), Error> {
        match self.exchange("pace its sampling", UP_IOC_PACE, pace) {
            Err(Error::Request {
                errno: errno @ Errno::ENOTTY,
                ..
            }) => Err(Error::Request {
                action: "pace its sampling, as it is older than this program; \
                         load the module that came with it",
                errno,
            }),
            result => result.map(drop),
        }
    }

    pub fn steer(&self, steer: up_steer) -> Result<(), Error> {
        self.exchange("steer a process", UP_IOC_STEER, steer)
            .map(drop)
    }

    /// Installs a trace without answering a question, and returns the number of its image.
    pub fn install_linked(&self, trace: &Install<'_>, linkage: &Linkage<'_>) -> Result<u64, Error> {
        let has_links = !linkage.links.is_empty();
        assert!(!has_links || linkage.links.len() == trace.points.len());
        let mut request = up_fragment {
            install: trace.request(),
            key: linkage.key,
            links: if has_links {
                linkage.links.as_ptr() as u64
            } else {
                0
            },
            image: linkage.image,
            id: linkage.id,
            ask_at: linkage.ask_at,
            pages: linkage.pages.as_ptr() as u64,
            page_count: linkage.pages.len() as u32,
            ..Default::default()
        };
        // SAFETY: the module only reads the four slices, and no further than their ends.
        let result = unsafe { self.request("install a trace", UP_IOC_FRAGMENT, &mut request) };
        with_reason(result, &request.install).map(|()| request.image)
    }

    /// Takes a fragment away from a site.
    pub fn unlink(&self, process: u32, site: u64, key: up_key) -> Result<(), Error> {
        let request = up_unlink {
            process,
            reserved: 0,
            site,
            key,
        };
        self.exchange("drop a fragment", UP_IOC_UNLINK, request)
            .map(drop)
    }

    /// Sets the session's mode, and returns its work and its time so far.
    pub fn meter(&self, mode: up_mode) -> Result<up_meter, Error> {
        let request = up_meter {
            mode,
            ..Default::default()
        };
        self.exchange("count the calls", UP_IOC_METER, request)
    }

    /// Fills `sites` with the counts of the process's sites, and returns its CPU time.
    pub fn census(&self, process: u32, sites: &mut Vec<up_site_census>) -> Result<u64, Error> {
        sites.clear();
        sites.reserve(UP_MAX_SITES as usize);
        let mut census = up_census {
            process,
            count: UP_MAX_SITES,
            sites: sites.as_mut_ptr() as u64,
            cpu_ns: 0,
        };
        // SAFETY: there is room for `count` sites, and the module says how many it has written.
        unsafe {
            self.request("count the sites", UP_IOC_CENSUS, &mut census)?;
            sites.set_len(census.count.min(UP_MAX_SITES) as usize);
        }
        Ok(census.cpu_ns)
    }

    /// The links to the site's fragments that have run `least_hits` times.
    pub fn links(
        &self,
        process: u32,
        site: u64,
        least_hits: u32,
    ) -> Result<Vec<up_link_count>, Error> {
        let mut links = vec![up_link_count::default(); UP_MAX_LINK_COUNTS as usize];
        let mut census = up_link_census {
            process,
            least_hits,
            site,
            links: links.as_mut_ptr() as u64,
            ..Default::default()
        };
        // SAFETY: there is room for as many links as the module ever writes.
        unsafe { self.request("count the links", UP_IOC_LINKS, &mut census)? };
        links.truncate(census.count as usize);
        Ok(links)
    }

    pub fn times(&self) -> Result<up_times, Error> {
        self.exchange("add up the times", UP_IOC_TIMES, up_times::default())
    }
}
