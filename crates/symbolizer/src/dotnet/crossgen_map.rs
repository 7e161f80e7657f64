//! The maps that crossgen writes beside an image: `X.ni.r2rmap`, and the older `X.ni.{MVID}.map`.

use perfbridge_trace::{BuildId, Unknown};

use super::signature::primitive;
use crate::jit::{self, Entry};
use crate::module_symbols::{Answer, Place, Resolver};
use crate::search::{Opened, Search};
use crate::{Error, SharedFile, Wanted, file};

/// An `.r2rmap` starts with facts about the image, at RVAs that no code has.
const FIRST_FACT: u64 = 0xffff_fff0;
const SIGNATURE: u64 = 0xffff_ffff;

/// The methods of one precompiled image, by RVA.
#[derive(Debug, Default)]
pub struct CrossgenMap {
    methods: Vec<Entry>,
    signature: Option<BuildId>,
}

impl CrossgenMap {
    /// Reads either kind of map, and skips the lines that are no entries.
    pub fn parse(bytes: &[u8]) -> Self {
        let mut map = Self::default();
        // Reading from a slice cannot fail.
        _ = jit::read_perf_map(bytes, |entry| match entry.start {
            SIGNATURE => map.signature = entry.name.parse().ok(),
            ..FIRST_FACT => map.methods.push(entry),
            _ => {}
        });
        map.methods.sort_by_key(|method| method.start);
        map
    }

    /// Whether it lists no method.
    pub fn is_empty(&self) -> bool {
        self.methods.is_empty()
    }

    /// The signature by which an image refers to its `.r2rmap`.
    pub fn signature(&self) -> Option<&BuildId> {
        self.signature.as_ref()
    }

    /// The method at `rva`, spelled as in the runtime's events as far as the map's text allows.
    pub fn name_at(&self, rva: u32) -> Option<String> {
        let rva = u64::from(rva);
        let nearest = self.methods[..self.methods.partition_point(|method| method.start <= rva)].last();
        let name = &nearest.filter(|method| rva - method.start < method.size)?.name;
        let parsed = jit::parse_name(name);
        Some(if parsed.is_managed { parsed.function } else { respell(name).unwrap_or_else(|| name.clone()) })
    }

    pub(crate) fn open(file: &SharedFile, signature: Option<&BuildId>) -> Result<Self, Error> {
        match Self::parse(&file::read(file, 0, file.size(), "text")?) {
            map if map.is_empty() => Err(Error::NotA("a crossgen map")),
            map if signature.is_some() && map.signature() != signature => Err(Error::OtherBuild),
            map => Ok(map),
        }
    }

    pub(super) fn find(search: &mut Search<'_>) -> Option<Opened<Self>> {
        let (signature, mvid) = (search.module.identity.r2r_map.clone(), search.module.identity.mvid);
        let current = signature.and_then(|id| {
            search.first(&Wanted::ReadyToRunMap(id.clone()), |file, _| Self::open(file, Some(&id)))
        });
        // The older kind has its identity in its file name alone.
        current.or_else(|| search.first(&Wanted::LegacyMap(mvid?), |file, _| Self::open(file, None)))
    }
}

impl Resolver for CrossgenMap {
    fn resolve(&mut self, address: u64) -> Answer {
        let name = address.try_into().ok().and_then(|rva| self.name_at(rva));
        name.map(|name| vec![Place::new(name)]).ok_or(Unknown::NoSymbol)
    }
}

/// Crossgen2 writes `System.Int32 Shop.Orders::Total(System.Int32, Shop.Order)`, which does not tell classes from structs.
fn respell(name: &str) -> Option<String> {
    let (result_and_type, method) = name.split_once("::")?;
    let (method, parameters) = method.strip_suffix(')')?.split_once('(')?;
    let parameter = |text: &str| {
        let (name, suffix) = text.split_at(text.find(['[', '&', '*']).unwrap_or(text.len()));
        let known = (0..=u8::MAX).filter_map(primitive).find(|&(_, type_name)| type_name == name);
        format!("{}{suffix}", known.map_or(name, |(spelling, _)| spelling))
    };
    let parameters: Vec<_> = parameters.split(", ").map(parameter).collect();
    Some(format!("{}.{method}({})", result_and_type.rsplit(' ').next()?, parameters.join(",")))
}
