//! PerfView's analysis: filter, group, fold, by-name, trees and diff.
