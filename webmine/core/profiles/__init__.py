"""Profile mining with TECNO-Streams, an artificial immune network. The entry point is `miner.mine_profiles`.

similarity, alignment, matching                   the similarity of pages and of routes
network, stream, snapshots                        the immune network, its stored state and its history
terms, content                                    what pages are about
candidates, clustering                            from cells to stable topics
assignment, classifier                            from topics to a label for any session
typical_routes, statistics, naming, behaviour     descriptions of a profile
explanation                                       the alignment of a session with a profile
identity, timeline, change_points                 profiles across runs and over time
"""
