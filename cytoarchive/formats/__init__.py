"""Files in and out: FCS, LMD, tables of events, case sheets and exports."""
