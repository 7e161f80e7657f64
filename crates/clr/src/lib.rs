//! The .NET runtime's events, from EventPipe or ETW.
